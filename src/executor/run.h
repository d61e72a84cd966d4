// A run: one executable on its way through one recording's buffers and scalars.
//
// All memory is bound before the first task. When a task fails, the run goes on, and skips whatever
// depends on the failure (damage.h).
#ifndef GLIA_EXECUTOR_RUN_H
#define GLIA_EXECUTOR_RUN_H

#include "executor/executable.h"
#include "executor/executor.h"
#include "executor/recording.h"

// Zero, with `executor` set, is no run. Its arrays are kept from one run to the next.
typedef struct glia_run {
  glia_executor_t *executor;
  const glia_executable_t *executable;  // NULL between runs
  const glia_recording_t *recording;
  int64_t next;               // task
  int64_t task_start;         // its time, if anyone hears of its end
  GLIA_ARRAY(char *) memory;  // per buffer; NULL if the host had none for it
  char *block;                // the workspace, scratch and temporaries
  int64_t block_bytes;
  bool scattered;  // the temporaries did not fit the block, and have memory of their own or none
  bool damaged;    // `damage` is in use
  GLIA_ARRAY(uint8_t) damage;           // per buffer
  GLIA_ARRAY(int32_t) definers;         // per buffer: the first task that writes all of it
  GLIA_ARRAY(glia_failure_t *) causes;  // per buffer: the failure that damaged it, which it holds
  glia_failure_t *failure;              // the first that kept a task from its work
  glia_nki_machine_t *paused_kernel;    // the NKI kernel that task `next` is in the middle of
} glia_run_t;

// Fails only if nothing can run at all, and then leaves no run.
glia_status_t glia_run_begin(glia_run_t *run, const glia_executable_t *executable,
                             const glia_recording_t *recording);

// Runs tasks until all are done, or returns GLIA_PAUSED once `deadline` (of glia_clock_ns) has
// passed.
glia_status_t glia_run_advance(glia_run_t *run, int64_t deadline);

// Gives the memory back, and marks the buffers that were damaged.
void glia_run_end(glia_run_t *run);

// Abandons the run, if there is one, and frees the arrays.
void glia_run_release(glia_run_t *run);

// Runs one of the recording's instructions that can fail, by itself. After GLIA_PAUSED it must be
// run again, with the same `*paused_kernel`.
glia_status_t glia_run_fallible(glia_executor_t *executor, const glia_recording_t *recording,
                                const glia_job_t *job, int64_t deadline,
                                glia_nki_machine_t **paused_kernel);

#endif
