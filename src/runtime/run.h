// A run: one executable on its way through one recording's buffers and scalars.
//
// All memory is bound before the first step. When a step fails, the run goes on, and skips whatever
// depends on the failure (damage.h). The caller holds the lock.
#ifndef GLIA_RUNTIME_RUN_H
#define GLIA_RUNTIME_RUN_H

#include "runtime/buffers.h"
#include "runtime/executables.h"

// Zero is no run. Its arrays are kept from one run to the next.
typedef struct glia_run {
  const glia_executable_t *executable;  // NULL between runs
  const glia_recording_t *recording;
  int64_t next;               // step
  GLIA_ARRAY(char *) memory;  // per buffer; NULL if the host had none for it
  char *block;                // the workspace, scratch and temporaries
  int64_t block_bytes;
  bool scattered;  // the temporaries did not fit the block, and have memory of their own or none
  bool damaged;    // `damage` is in use
  GLIA_ARRAY(uint8_t) damage;           // per buffer
  GLIA_ARRAY(int32_t) definers;         // per buffer: the first step that writes all of it
  GLIA_ARRAY(glia_failure_t *) causes;  // per buffer: the failure that damaged it, which it holds
  glia_failure_t *failure;              // the first that kept a step from its work
  struct glia_nki_machine *paused_kernel;  // the NKI kernel that step `next` is in the middle of
} glia_run_t;

// Fails only if nothing can run at all, and then leaves no run.
glia_status_t glia_run_begin(glia_run_t *run, const glia_executable_t *executable,
                             const glia_recording_t *recording);

// Runs steps until all are done, or `deadline` (of glia_clock_ns) has passed. True if all are done.
bool glia_run_advance(glia_run_t *run, int64_t deadline);

// Gives the memory back, and marks the buffers that were damaged.
void glia_run_end(glia_run_t *run);

// One GLIA_OP_HOST_CALL of the recording, by itself.
glia_status_t glia_run_host_call(const glia_recording_t *recording, const glia_job_t *job);

#endif
