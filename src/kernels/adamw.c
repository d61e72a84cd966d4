// Shares an update among the workers, in pieces that keep off each other's cache lines.
#include "kernels/adamw.h"

#include "base/isa.h"
#include "kernels/adamw_simd.h"

GLIA_ISA_DISPATCH(glia_adamw_simd_t, glia_adamw_simd)

void glia_adamw_run(const glia_adamw_t *update, glia_worker_t *worker) {
  glia_adamw_simd()->run(update, glia_worker_share(worker, update->count, GLIA_CACHE_LINE));
}
