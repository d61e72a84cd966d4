// A task is one instruction made ready to run; a job is a task with its memory and scalars.
#ifndef GLIA_EXECUTOR_TASK_H
#define GLIA_EXECUTOR_TASK_H

#include "base/team.h"
#include "graph/table.h"

typedef struct glia_task {
  const glia_instruction_t *instruction;
  const struct glia_tiles *tiles;  // its body, if it has one
  double nanoseconds;              // a rough guess, for one thread
  bool parallel;
  // If not 0, the work is always cut into this many pieces, whoever runs them. Its results then do
  // not depend on the number of workers.
  int pieces;
  int64_t piece_bytes;  // of the workspace, for each
} glia_task_t;

typedef struct glia_job {
  const glia_task_t *task;
  char *const *memory;  // per buffer
  const glia_scalar_t *scalars;
  uint32_t skipped;  // the outputs that its body must leave alone, after a failure
  char *workspace;   // the kernel's
  char *scratch;     // the body's: `scratch_bytes` for each worker
  int64_t scratch_bytes;
} glia_job_t;

// Where a view of memory starts.
static inline char *glia_job_data(const glia_job_t *job, const glia_view_t *view) {
  return job->memory[view->buffer] + view->offset * glia_dtype_size(view->dtype);
}

// What the executor knows about each opcode.
typedef struct glia_runner {
  // Called by every worker, or by one on its own. NULL for those that can fail. For a task in
  // pieces it is called once for each, with a worker that has no team and a workspace of its own.
  void (*run)(const glia_job_t *job, glia_worker_t *worker);
  int64_t (*workspace)(const glia_job_t *job, int threads);  // optional; the job has no memory
  double (*flops)(const glia_instruction_t *instruction);    // for the matrix products only
} glia_runner_t;

extern const glia_runner_t glia_runners[GLIA_OP_COUNT];

// Whether its runner does the instruction. Any other can fail, and is the leader's alone.
static inline bool glia_uses_runner(const glia_instruction_t *instruction) {
  return glia_runners[instruction->opcode].run && !glia_is_host_product(instruction);
}

// Whether the instruction's runner can do its shares in any order: it needs no barrier or claim.
bool glia_can_run_in_pieces(const glia_instruction_t *instruction);

// Calls the runner for this worker's part of the job.
void glia_job_run(const glia_job_t *job, glia_worker_t *worker);

void glia_run_map(const glia_job_t *job, glia_worker_t *worker);

// Runs only a matmul's epilogue, on a product that is complete.
void glia_run_epilogue(const glia_job_t *job, glia_worker_t *worker);

// `name` is the operator's, for the message.
glia_status_t glia_run_check(const glia_job_t *job, const char *name);

#endif
