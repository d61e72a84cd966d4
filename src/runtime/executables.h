// Executables: programs with their steps made ready for this machine, and the bounded cache in
// which a repeated step finds its own. The caller holds the lock.
#ifndef GLIA_RUNTIME_EXECUTABLES_H
#define GLIA_RUNTIME_EXECUTABLES_H

#include "compiler/program.h"
#include "runtime/recording.h"
#include "runtime/step.h"

typedef struct glia_executable {
  glia_program_t program;
  glia_step_t *steps;  // one per instruction
  int threads;
  int64_t workspace_bytes, scratch_bytes;  // the most that any step needs; scratch is per worker
} glia_executable_t;

// The memory that a run needs for its kernels, besides that of its buffers.
static inline int64_t glia_executable_team_bytes(const glia_executable_t *executable) {
  return executable->workspace_bytes + executable->threads * executable->scratch_bytes;
}

// Makes the steps of an executable that has only its program.
glia_status_t glia_executable_prepare(glia_executable_t *executable);

// Finds or compiles the executable for an ended recording. It is valid until the next call.
glia_status_t glia_executables_get(const glia_recording_t *recording,
                                   const glia_executable_t **out_executable);

// Keeps a program that was made for the recording. It uses the program up, after a failure too.
glia_status_t glia_executables_add(const glia_recording_t *recording, glia_program_t *program);

// The one that was asked for last, or NULL.
const glia_executable_t *glia_executables_latest(void);

void glia_executables_clear(void);

// The name of the operator that an instruction came from, or NULL.
const char *glia_origin_name(int origin);

#endif
