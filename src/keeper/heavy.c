#include "keeper/heavy.h"

#include <string.h>

#include "base/hash.h"

// Keeping reads each input twice and copies each result twice. A short span costs as much as one
// of LEAST_SPAN_BYTES.
enum { LEAST_FLOPS = 1 << 24, LEAST_FLOPS_PER_BYTE = 32, LEAST_SPAN_BYTES = 256 };

// The kernels of a forward pass that do much arithmetic. Each writes all of its results, and they
// depend only on its inputs, its attributes, its operands' layouts and the number of workers.
// The value is the set of the second input's dimensions that the model fixes, and not the batch.
static const uint8_t fixed_dimensions[GLIA_OP_COUNT] = {
    [GLIA_OP_MATMUL] = 1 << 1 | 1 << 2,
    [GLIA_OP_GROUPED_MATMUL] = 1 << 1 | 1 << 2,
    [GLIA_OP_CONVOLUTION] = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 3,
    [GLIA_OP_CONVOLUTION_INPUT] = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 3,  // a transposed convolution
    [GLIA_OP_ATTENTION] = 1 << 1 | 1 << 3,
};

bool glia_heavy_is_likely(const glia_instruction_t *instruction) {
  return fixed_dimensions[instruction->opcode] &&
         glia_runners[instruction->opcode].flops(instruction) >= LEAST_FLOPS;
}

static uint64_t kind_of(const glia_instruction_t *instruction) {
  const glia_view_t *view = &glia_inputs(instruction)[1];
  uint64_t kind = glia_hash_mix(0, instruction->opcode);
  for (int d = 0; d < view->ndim; d++) {
    if (fixed_dimensions[instruction->opcode] >> d & 1) {
      kind = glia_hash_mix(kind, (uint64_t)view->shape[d]);
    }
  }
  return kind;
}

static double cost_in_bytes(const glia_spans_t *spans) {
  return (double)spans->count * (double)glia_max(spans->bytes, LEAST_SPAN_BYTES);
}

bool glia_heavy_of(const glia_job_t *job, glia_crew_t *crew, glia_heavy_t *out_work) {
  const glia_instruction_t *instruction = job->task->instruction;
  if (!glia_heavy_is_likely(instruction)) return false;
  bool is_matmul = instruction->opcode == GLIA_OP_MATMUL;
  glia_heavy_t work = {
      .job = job,
      .crew = crew,
      .result_count = is_matmul ? 1 : instruction->output_count,
      .input_count = is_matmul ? GLIA_MATMUL_INPUTS : glia_input_count(instruction),
      .kind = kind_of(instruction)};
  if (work.result_count > GLIA_HEAVY_MAX_RESULTS || work.input_count > GLIA_HEAVY_MAX_INPUTS) {
    return false;
  }
  double cost = 0;
  for (int k = 0; k < work.result_count; k++) {
    work.results[k] = glia_spans_of(job, &instruction->views[k]);
    work.result_bytes += work.results[k].count * work.results[k].bytes;
    cost += cost_in_bytes(&work.results[k]);
  }
  for (int k = 0; k < work.input_count; k++) {
    work.inputs[k] = glia_spans_of(job, &glia_inputs(instruction)[k]);
    cost += cost_in_bytes(&work.inputs[k]);
  }
  *out_work = work;
  return glia_runners[instruction->opcode].flops(instruction) >= LEAST_FLOPS_PER_BYTE * cost;
}

void glia_heavy_share(const glia_heavy_t *work, glia_team_fn *fn, void *context) {
  if (work->crew) {
    glia_crew_share(work->crew, fn, context);
  } else {
    fn(context, &GLIA_SOLO_WORKER);
  }
}

typedef struct transfer {
  const glia_heavy_t *work;
  char *copy;
  bool saves;
} transfer_t;

static void run_kernel(const glia_job_t *job, glia_worker_t *worker) {
  glia_task_t task = *job->task;
  task.tiles = NULL;  // the epilogue may overwrite the product, so it waits for the copy
  glia_job_t bare = *job;
  bare.task = &task;
  glia_job_run(&bare, worker);
}

static void copy_results(const transfer_t *transfer, const glia_worker_t *worker) {
  char *copy = transfer->copy;
  for (int k = 0; k < transfer->work->result_count; k++) {
    const glia_spans_t *spans = &transfer->work->results[k];
    glia_range_t share = glia_worker_share(worker, glia_spans_piece_count(spans), 1);
    for (int64_t i = share.begin; i < share.end; i++) {
      glia_piece_t piece = glia_spans_piece(spans, i);
      char *kept = copy + piece.position;
      memcpy(transfer->saves ? kept : piece.start, transfer->saves ? piece.start : kept,
             (size_t)piece.bytes);
    }
    copy += spans->count * spans->bytes;
  }
}

static void run_transfer(void *context, glia_worker_t *worker) {
  const transfer_t *transfer = context;
  const glia_job_t *job = transfer->work->job;
  if (transfer->saves) {
    run_kernel(job, worker);
    glia_worker_barrier(worker);
  }
  copy_results(transfer, worker);
  if (job->task->tiles) {
    glia_worker_barrier(worker);
    glia_run_epilogue(job, worker);
  }
}

void glia_heavy_run_and_save(const glia_heavy_t *work, char *copy) {
  glia_heavy_share(work, run_transfer, &(transfer_t){work, copy, true});
}

void glia_heavy_restore(const glia_heavy_t *work, char *copy) {
  glia_heavy_share(work, run_transfer, &(transfer_t){work, copy, false});
}
