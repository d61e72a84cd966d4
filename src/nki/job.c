#include "nki/job.h"

// Two barriers cost about as much as this many simple operations on one element.
enum { LEAST_SHARED_COST = 16384, ELEMENTS_AT_ONCE = 2048 };

void *glia_nki_scratch(glia_nki_job_t *job, int64_t bytes) {
  void *memory = glia_nki_pool_take(&job->machine->pool, bytes);
  if (memory) job->scratch[job->scratch_count++] = memory;
  return memory;
}

void glia_nki_job_end(glia_nki_job_t *job) {
  while (job->scratch_count > 0) {
    glia_nki_pool_give(&job->machine->pool, job->scratch[--job->scratch_count]);
  }
}

int glia_nki_workers_for(const glia_nki_job_t *job, int64_t cost) {
  return !job->serial && cost >= LEAST_SHARED_COST ? glia_crew_size(job->machine->crew) : 1;
}

void glia_nki_share(glia_nki_job_t *job, int64_t cost, glia_team_fn *task, void *context) {
  if (glia_nki_workers_for(job, cost) == 1) {
    task(context, &GLIA_SOLO_WORKER);
  } else {
    glia_crew_share(job->machine->crew, task, context);
  }
}

static void copy_share(void *context, glia_worker_t *worker) {
  const glia_nki_tile_t *const *pair = (const glia_nki_tile_t *const *)context;
  glia_range_t mine = glia_worker_share(worker, glia_nki_tile_count(pair[0]), ELEMENTS_AT_ONCE);
  if (mine.begin == mine.end) return;
  glia_nki_copy(pair[0], mine.begin, pair[1], mine.begin, mine.end - mine.begin);
}

void glia_nki_share_copy(glia_nki_job_t *job, const glia_nki_tile_t *target,
                         const glia_nki_tile_t *source) {
  const glia_nki_tile_t *pair[] = {target, source};
  glia_nki_share(job, glia_nki_tile_count(target), copy_share, (void *)pair);
}

void glia_nki_transpose(glia_nki_job_t *job, const glia_nki_tile_t *target,
                        const glia_nki_tile_t *source) {
  glia_nki_tile_t turned = *source;
  for (int d = 0; d < source->ndim; d++) {
    turned.count[d] = source->count[(d + 1) % source->ndim];
    turned.stride[d] = source->stride[(d + 1) % source->ndim];
  }
  glia_nki_tile_simplify(&turned);
  glia_nki_share_copy(job, target, &turned);
}

glia_status_t glia_nki_value(const glia_nki_job_t *job, const glia_nki_operand_t *operand,
                             int64_t *out) {
  bool is_register = operand->kind == GLIA_NKI_REGISTER;
  *out = is_register ? job->core->registers.items[operand->integer] : operand->integer;
  if (*out != GLIA_NKI_UNSET) return GLIA_OK;
  return glia_fail(GLIA_BAD_VALUE, "a register is read before it has a value");
}
