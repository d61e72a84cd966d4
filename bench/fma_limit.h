// This machine's limit for float32 arithmetic: independent multiply-adds in registers, on every
// thread, with the vectors of the ISA in use. Benchmarks give their speed as a share of it.
#ifndef GLIA_BENCH_FMA_LIMIT_H
#define GLIA_BENCH_FMA_LIMIT_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/cpus.h"
#include "base/isa.h"
#include "base/settings.h"
#include "base/team.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

static inline double bench_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Obeys GLIA_ISA and GLIA_THREADS as the library does, and returns the number of threads.
static inline int bench_set_up(void) {
  const char *isa = glia_setting("GLIA_ISA");
  int threads = 1;
  if ((isa && glia_isa_select(isa) != GLIA_OK) || glia_cpus_thread_count(&threads) != GLIA_OK) {
    (void)fprintf(stderr, "%s\n", glia_message());
    exit(EXIT_FAILURE);
  }
  return threads;
}

// Defines a team function that stores, through its context, the operations of one worker. There are
// enough `chains` to cover the latency of a multiply-add, and few enough to stay in registers.
#define FMA_LIMIT_BURNER(name, bytes, chains, multiply_add)                                \
  static void name(void *operations, glia_worker_t *worker) {                              \
    enum { ROUNDS = 4000000 };                                                             \
    typedef float vector_t __attribute__((vector_size(bytes)));                            \
    volatile float opaque = 0.999F;                                                        \
    vector_t factor = (vector_t){0} + opaque, sums[chains];                                \
    for (int i = 0; i < (chains); i++) sums[i] = factor + (float)i;                        \
    for (int round = 0; round < ROUNDS; round++) {                                         \
      _Pragma("GCC unroll 24") for (int i = 0; i < (chains); i++) {                        \
        sums[i] = multiply_add(sums[i], factor, factor);                                   \
      }                                                                                    \
    }                                                                                      \
    volatile vector_t sink = factor;                                                       \
    for (int i = 0; i < (chains); i++) sink = sink + sums[i];                              \
    if (worker->index == 0) *(double *)operations = 2.0 * ROUNDS * (chains) * (bytes) / 4; \
  }

#define FMA_LIMIT_PLAIN(a, b, c) ((a) * (b) + (c))
FMA_LIMIT_BURNER(fma_limit_portable, 16, 12, FMA_LIMIT_PLAIN)
#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) FMA_LIMIT_BURNER(fma_limit_avx2, 32, 12, _mm256_fmadd_ps)
    __attribute__((target("avx512f"))) FMA_LIMIT_BURNER(fma_limit_avx512, 64, 24, _mm512_fmadd_ps)
#elif defined(__aarch64__)
FMA_LIMIT_BURNER(fma_limit_neon, 16, 24, vfmaq_f32)
#endif

    // In GFLOP/s: the best of several short trials.
    static inline double bench_fma_limit(int threads) {
  glia_team_fn *burn = fma_limit_portable;
#define FMA_LIMIT_CHOOSE(isa, unused) \
  if (glia_isa() == GLIA_ISA_##isa) burn = fma_limit_##isa;
  GLIA_NATIVE_ISAS(FMA_LIMIT_CHOOSE, 0)
  double best = 0;
  for (int trial = 0; trial < 20; trial++) {
    double operations = 0, start = bench_now();
    glia_team_run(threads, burn, &operations);
    double rate = operations * threads / (bench_now() - start) * 1e-9;
    if (rate > best) best = rate;
  }
  return best;
}

#endif
