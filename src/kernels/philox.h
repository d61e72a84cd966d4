// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
// 2011): a keyed bijection that turns a counter into four random words.
#ifndef GLIA_KERNELS_PHILOX_H
#define GLIA_KERNELS_PHILOX_H

#include <stdint.h>

enum { GLIA_PHILOX_ROUNDS = 10 };

#define GLIA_PHILOX_MULTIPLIER_0 0xd2511f53U
#define GLIA_PHILOX_MULTIPLIER_1 0xcd9e8d57U
#define GLIA_PHILOX_KEY_STEP_0 0x9e3779b9U
#define GLIA_PHILOX_KEY_STEP_1 0xbb67ae85U

typedef struct glia_philox {
  uint32_t word[4];
} glia_philox_t;

// The counter's words are those of `low` and then `high`, least significant first.
static inline glia_philox_t glia_philox(uint64_t low, uint64_t high, uint64_t key) {
  glia_philox_t x = {
      {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)}};
  uint32_t key0 = (uint32_t)key, key1 = (uint32_t)(key >> 32);
  for (int round = 0; round < GLIA_PHILOX_ROUNDS; round++) {
    uint64_t product0 = (uint64_t)x.word[0] * GLIA_PHILOX_MULTIPLIER_0;
    uint64_t product1 = (uint64_t)x.word[2] * GLIA_PHILOX_MULTIPLIER_1;
    x = (glia_philox_t){{(uint32_t)(product1 >> 32) ^ x.word[1] ^ key0, (uint32_t)product1,
                         (uint32_t)(product0 >> 32) ^ x.word[3] ^ key1, (uint32_t)product0}};
    key0 += GLIA_PHILOX_KEY_STEP_0;
    key1 += GLIA_PHILOX_KEY_STEP_1;
  }
  return x;
}

#endif
