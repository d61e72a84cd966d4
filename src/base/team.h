// The team of threads. A program enters one parallel region, and each kernel in it is called by
// every worker at once, takes its share and starts no threads.
//
// The threads are OpenMP's, so that PyTorch's CPU kernels and ours use the same ones. Building with
// GLIA_TEAM_PTHREADS gives the same interface to ThreadSanitizer, which cannot see into OpenMP.
#ifndef GLIA_BASE_TEAM_H
#define GLIA_BASE_TEAM_H

#include "base/util.h"

enum { GLIA_MAX_THREADS = 1024 };

typedef struct glia_team glia_team_t;

typedef struct glia_worker {
  int index, count;
  glia_team_t *team;    // NULL for a worker on its own
  int64_t solo_ticket;  // glia_worker_claim's counter when there is no team
} glia_worker_t;

// A worker that does all of a kernel by itself.
#define GLIA_SOLO_WORKER ((glia_worker_t){.count = 1})

typedef void glia_team_fn(void *context, glia_worker_t *worker);

// Calls `fn` on up to `threads` workers and returns when all have. The caller is worker 0. Inside
// another parallel region there may be fewer workers than asked for.
void glia_team_run(int threads, glia_team_fn *fn, void *context);

// Returns when every worker has arrived, with their writes visible. Restarts glia_worker_claim.
void glia_worker_barrier(glia_worker_t *worker);

// The next unclaimed task number since the last barrier: 0, 1, 2, ... across the team. Which worker
// gets which varies, so a task's result must not depend on who runs it.
int64_t glia_worker_claim(glia_worker_t *worker);

typedef struct glia_range {
  int64_t begin, end;
} glia_range_t;

// This worker's fixed part of [0, total), cut at multiples of `grain`.
static inline glia_range_t glia_worker_share(const glia_worker_t *worker, int64_t total,
                                             int64_t grain) {
  int64_t grains = glia_ceil_div(total, grain);
  int64_t each = grains / worker->count, extra = grains % worker->count;
  int64_t first = each * worker->index + glia_min(worker->index, extra);
  int64_t last = first + each + (worker->index < extra);
  return (glia_range_t){glia_min(first * grain, total), glia_min(last * grain, total)};
}

#endif
