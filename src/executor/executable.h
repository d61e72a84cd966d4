// An executable: a program with its tasks made ready for this machine.
#ifndef GLIA_EXECUTOR_EXECUTABLE_H
#define GLIA_EXECUTOR_EXECUTABLE_H

#include "compiler/program.h"
#include "executor/task.h"

typedef struct glia_executable {
  glia_program_t program;
  glia_task_t *tasks;  // one per instruction
  int threads;
  // If not 0, the program is small: all its parallel tasks are in this many pieces, and it can do
  // without the team.
  int pieces;
  double shared_nanoseconds;               // the guesses for its parallel tasks
  int64_t workspace_bytes, scratch_bytes;  // the most that any task needs; scratch is per worker
  uint64_t hash;                           // of its source, once it is in a cache
} glia_executable_t;

// The memory that a run needs for its kernels, besides that of its buffers.
static inline int64_t glia_executable_team_bytes(const glia_executable_t *executable) {
  return executable->workspace_bytes + executable->threads * executable->scratch_bytes;
}

// Makes the tasks of an executable that has only its program, for up to `threads` threads.
glia_status_t glia_executable_prepare(glia_executable_t *executable, int threads);

#endif
