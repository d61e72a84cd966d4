// What the benchmarks of matmul and attention share: operands on huge pages, as the runtime gives
// them, and timing inside one parallel region, as a program runs.
#ifndef GLIA_BENCH_HARNESS_H
#define GLIA_BENCH_HARNESS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/linux/pages.h"
#include "fma_limit.h"

// All of a case's memory comes from one pool, which the next case uses again.
typedef struct bench_pool {
  char *start;
  int64_t used;
} bench_pool_t;

static inline bench_pool_t bench_pool(void) {
  const size_t bytes = 1U << 30, huge_page = 1U << 21;
  char *start = aligned_alloc(huge_page, bytes);
  if (!start) abort();
  glia_pages_advise_huge(start, (int64_t)bytes);
  return (bench_pool_t){start, 0};
}

static inline void *bench_bytes(bench_pool_t *pool, int64_t bytes) {
  void *memory = pool->start + pool->used;
  pool->used += glia_round_up(bytes, 4096);
  return memory;
}

// Float32 or bfloat16 values in [-1, 1).
static inline void *bench_random(bench_pool_t *pool, glia_dtype_t dtype, int64_t count) {
  void *array = bench_bytes(pool, count * glia_dtype_size(dtype));
  for (int64_t i = 0; i < count; i++) {
    uint32_t bits = (uint32_t)(i + pool->used) * 0x9e3779b1U;
    float value = (float)(int32_t)((bits ^ (bits >> 15)) * 0x85ebca6bU) * 0x1p-31F;
    if (dtype == GLIA_F32) {
      ((float *)array)[i] = value;
    } else {
      ((uint16_t *)array)[i] = glia_f32_to_bf16(value);
    }
  }
  return array;
}

typedef struct bench_timing {
  glia_team_fn *kernel;
  void *context;
  int calls;
} bench_timing_t;

static inline void bench_repeat(void *context, glia_worker_t *worker) {
  const bench_timing_t *timing = context;
  for (int call = 0; call < timing->calls; call++) {
    timing->kernel(timing->context, worker);
    glia_worker_barrier(worker);
  }
}

// Seconds per call, with its barrier: the best of the trials that fit in a fifth of a second, and
// of at least three.
static inline double bench_seconds(int threads, glia_team_fn *kernel, void *context) {
  bench_timing_t timing = {kernel, context, 1};
  double best = 1e9, end = bench_now() + 0.2;
  for (int trial = 0; trial < 3 || bench_now() < end; trial++) {
    double start = bench_now();
    glia_team_run(threads, bench_repeat, &timing);
    double seconds = (bench_now() - start) / timing.calls;
    if (seconds < best) best = seconds;
    timing.calls = 1 + (int)(1e-3 / best);
  }
  return best;
}

// Measures the FMA limit, and prints the lines above a table.
static inline double bench_print_limit(int threads) {
  double limit = bench_fma_limit(threads);
  printf("%s, %d threads, FMA limit %.1f GFLOP/s\n", glia_isa_name(glia_isa()), threads, limit);
  printf("Microseconds, GFLOP/s and share of the limit\n");
  return limit;
}

// A case runs if its name contains one of the arguments, or if there are none.
static inline bool bench_selected(const char *name, int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    if (strstr(name, argv[i])) return true;
  }
  return argc < 2;
}

#endif
