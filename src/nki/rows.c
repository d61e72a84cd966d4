#include "nki/rows.h"

#include <inttypes.h>

#include "nki/decode.h"

enum { ELEMENTS_AT_ONCE = 2048 };

typedef struct plan {
  glia_nki_job_t *job;
  int64_t rows_at_once, lane_bytes;
  char *lanes;
} plan_t;

static void run_share_of_rows(void *context, glia_worker_t *worker) {
  const plan_t *plan = context;
  glia_range_t mine = glia_worker_share(worker, plan->job->tiles[0].rows, 1);
  glia_nki_rows_t rows;
  for (int lane = 0; lane < GLIA_NKI_LANES && mine.begin < mine.end; lane++) {
    rows.lanes[lane] = plan->lanes + (worker->index * GLIA_NKI_LANES + lane) * plan->lane_bytes;
  }
  for (rows.first = mine.begin; rows.first < mine.end; rows.first += rows.count) {
    rows.count = glia_min(plan->rows_at_once, mine.end - rows.first);
    plan->job->instruction->opcode->run_rows(plan->job, &rows);
  }
}

glia_status_t glia_nki_run_by_rows(glia_nki_job_t *job) {
  int64_t width = 1, rows = job->tiles[0].rows;
  for (int k = 0; k < job->instruction->operand_count; k++) {
    if (job->tiles[k].data) width = glia_max(width, job->tiles[k].width);
  }
  plan_t plan = {.job = job,
                 .rows_at_once = glia_min(rows, glia_ceil_div(ELEMENTS_AT_ONCE, width))};
  plan.lane_bytes = glia_round_up(8 * plan.rows_at_once * width, GLIA_CACHE_LINE) + GLIA_CACHE_LINE;
  int64_t cost = rows > 1 ? 2 * rows * width : 0;
  plan.lanes = glia_nki_scratch(
      job, glia_min(rows, glia_nki_workers_for(job, cost)) * GLIA_NKI_LANES * plan.lane_bytes);
  if (!plan.lanes) return GLIA_OUT_OF_MEMORY;
  atomic_store_explicit(&job->bad_index, GLIA_NKI_UNSET, memory_order_relaxed);
  glia_nki_share(job, cost, run_share_of_rows, &plan);
  int64_t bad = atomic_load_explicit(&job->bad_index, memory_order_relaxed);
  if (bad == GLIA_NKI_UNSET) return GLIA_OK;
  return glia_fail(GLIA_BAD_INDEX,
                   "the index %" PRId64 " is out of range: there are %" PRId64
                   " elements per partition",
                   bad, job->tiles[1].width);
}

const float *glia_nki_load(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                           float *lane) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (tile->data) {
    return glia_nki_get_floats(tile, rows->first * tile->width, rows->count * tile->width, lane);
  }
  float value = (float)glia_nki_number(&job->instruction->operands[k]);
  int64_t count = rows->count * job->tiles[0].width;
  glia_nki_tile_t repeated = {(char *)&value, GLIA_NKI_F32, 2, 1, count, {1, count}, {0, 0}};
  return glia_nki_get_floats(&repeated, 0, count, lane);
}

int64_t *glia_nki_load_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                            int64_t *lane) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (tile->data) {
    glia_nki_get_bits(tile, rows->first * tile->width, rows->count * tile->width, lane);
    return lane;
  }
  int64_t bits = (uint32_t)job->instruction->operands[k].integer;
  for (int64_t i = rows->count * job->tiles[0].width - 1; i >= 0; i--) lane[i] = bits;
  return lane;
}

void glia_nki_store(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                    const float *values) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  glia_nki_put_floats(tile, rows->first * tile->width, rows->count * tile->width, values);
}

void glia_nki_store_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                         const int64_t *values) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  glia_nki_put_bits(tile, rows->first * tile->width, rows->count * tile->width, values);
}

float glia_nki_row_value(const glia_nki_job_t *job, int k, int64_t row) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (!tile->data) return (float)glia_nki_number(&job->instruction->operands[k]);
  float value;
  return *glia_nki_get_floats(tile, row * tile->width, 1, &value);
}

float *glia_nki_accumulator(const glia_nki_job_t *job, int64_t row) {
  int64_t first =
      glia_nki_first_partition(job->machine->kernel, glia_nki_view(job->instruction, 0));
  int64_t engine = job->instruction->opcode->engine != GLIA_NKI_SCALAR;
  return &job->core
              ->accumulators[engine * GLIA_PARTITIONS + ((first + row) & (GLIA_PARTITIONS - 1))];
}
