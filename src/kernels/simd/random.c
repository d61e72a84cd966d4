// UNIFORM and RANDOM_BITS: Philox keyed by the seed, with the offset as the counter's high half.
//
// The low half comes from the index, in such a way that 16 neighbouring counters serve a *block* of
// consecutive indices with no word wasted and no shuffle, at any vector width:
//   UNIFORM      index i takes the top 24 bits of word i / 16 % 4 of counter i / 64 * 16 + i % 16
//   RANDOM_BITS  index i takes pair of words i / 16 % 2 of counter 2^63 + i / 32 * 16 + i % 16
// A run of consecutive indices is drawn by the block, and a stray index on its own.
#include "kernels/philox.h"
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"

enum {
  COUNTERS = 16,  // in a block
  UNIFORM_BLOCK = 4 * COUNTERS,
  BITS_BLOCK = 2 * COUNTERS,
  SHORTEST_RUN = 4,  // that is worth a block
};

static inline uint64_t uniform_counter(uint64_t index) {
  return index / UNIFORM_BLOCK * COUNTERS + index % COUNTERS;
}

static inline uint64_t bits_counter(uint64_t index) {
  return (UINT64_C(1) << 63) + index / BITS_BLOCK * COUNTERS + index % COUNTERS;
}

// The words of VEC_LANES / 2 counters, each in the low half of a pair, which is where the widening
// multiplication wants it. The high halves hold anything.
typedef struct state {
  pairs_t word[4];
} state_t;

GLIA_INLINE state_t next_round(state_t x, pairs_t key0, pairs_t key1) {
  pairs_t product0 = vec_multiply_wide(x.word[0], GLIA_PHILOX_MULTIPLIER_0);
  pairs_t product1 = vec_multiply_wide(x.word[2], GLIA_PHILOX_MULTIPLIER_1);
  return (state_t){{(product1 >> 32) ^ (x.word[1] ^ key0), product1,
                    (product0 >> 32) ^ (x.word[3] ^ key1), product0}};
}

// words[w][k] = word w of the counter `first + k`.
static void draw_block(uint32_t words[4][COUNTERS], uint64_t first, uint64_t seed,
                       uint64_t offset) {
  const pairs_t zero = {0};
  for (int k = 0; k < COUNTERS; k += VEC_LANES) {
    pairs_t counters = ((pairs_t)vec_iota() & 0xffffffffU) + (first + (uint64_t)k);
    state_t even = {{counters, counters >> 32, zero + offset, zero + (offset >> 32)}};
    state_t odd = even;
    odd.word[0] += 1;
    pairs_t key0 = zero + seed, key1 = zero + (seed >> 32);
#pragma GCC unroll 2
    for (int round = 0; round < GLIA_PHILOX_ROUNDS; round++) {
      even = next_round(even, key0, key1);
      odd = next_round(odd, key0, key1);
      key0 += GLIA_PHILOX_KEY_STEP_0;
      key1 += GLIA_PHILOX_KEY_STEP_1;
    }
#pragma GCC unroll 4
    for (int w = 0; w < 4; w++) {
      pairs_t merged = (even.word[w] & 0xffffffffU) | (odd.word[w] << 32);
      memcpy(&words[w][k], &merged, sizeof merged);
    }
  }
}

// How many of the next `count` values lie in one block and count up under one seed and offset.
GLIA_INLINE int64_t run_length(const uint64_t *index, const uint64_t *seed, const uint64_t *offset,
                               int64_t count, uint64_t block) {
  if (count < SHORTEST_RUN || index[SHORTEST_RUN - 1] != index[0] + SHORTEST_RUN - 1) return 1;
  count = glia_min(count, (int64_t)(block - index[0] % block));
  uint64_t differs = 0;
  for (int64_t i = 0; i < count; i++) {
    differs |=
        (index[i] ^ (index[0] + (uint64_t)i)) | (seed[i] ^ seed[0]) | (offset[i] ^ offset[0]);
  }
  if (!differs) return count;
  int64_t i = 1;
  while (index[i] == index[i - 1] + 1 && seed[i] == seed[0] && offset[i] == offset[0]) i++;
  return i;
}

static inline float to_unit(uint32_t word) {
  return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

static void uniform(void *out, const void *a, const void *b, const void *c, int64_t count) {
  float *result = out;
  const uint64_t *index = a, *seed = b, *offset = c;
  for (int64_t i = 0, run; i < count; i += run) {
    run = run_length(index + i, seed + i, offset + i, count - i, UNIFORM_BLOCK);
    uint64_t place = index[i] % UNIFORM_BLOCK;
    if (run == 1) {
      glia_philox_t drawn = glia_philox(uniform_counter(index[i]), offset[i], seed[i]);
      result[i] = to_unit(drawn.word[place / COUNTERS]);
      continue;
    }
    union {
      uint32_t by_word[4][COUNTERS], flat[UNIFORM_BLOCK];
    } block;
    draw_block(block.by_word, uniform_counter(index[i] - place), seed[i], offset[i]);
    for (int64_t k = 0; k < run; k++) result[i + k] = to_unit(block.flat[(int64_t)place + k]);
  }
}

static void random_bits(void *out, const void *a, const void *b, const void *c, int64_t count) {
  uint64_t *result = out;
  const uint64_t *index = a, *seed = b, *offset = c;
  for (int64_t i = 0, run; i < count; i += run) {
    run = run_length(index + i, seed + i, offset + i, count - i, BITS_BLOCK);
    uint64_t place = index[i] % BITS_BLOCK;
    if (run == 1) {
      glia_philox_t drawn = glia_philox(bits_counter(index[i]), offset[i], seed[i]);
      const uint32_t *pair = &drawn.word[place / COUNTERS * 2];
      result[i] = pair[0] | (uint64_t)pair[1] << 32;
      continue;
    }
    uint32_t words[4][COUNTERS];
    draw_block(words, bits_counter(index[i] - place), seed[i], offset[i]);
    uint64_t block[BITS_BLOCK];
    for (int k = 0; k < COUNTERS; k++) {
      block[k] = words[0][k] | (uint64_t)words[1][k] << 32;
      block[COUNTERS + k] = words[2][k] | (uint64_t)words[3][k] << 32;
    }
    memcpy(result + i, block + place, (size_t)run * sizeof *result);
  }
}

static void install(glia_primitives_t *table) {
  table->function[GLIA_FN_UNIFORM][GLIA_I64] = uniform;
  table->function[GLIA_FN_RANDOM_BITS][GLIA_I64] = random_bits;
}

const glia_primitives_part_t GLIA_SIMD(glia_random_part) = {install};
