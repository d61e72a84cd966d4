// Philox, and the two functions that draw from it.
#include <math.h>

#include "kernels/philox.h"
#include "kernels/primitives.h"
#include "support/arrays.h"

enum { COUNT = 1 << 14 };

static uint64_t indices[COUNT], seeds[COUNT], offsets[COUNT];

// The known answers published with Random123.
static void philox_gives_the_known_answers(void **state) {
  (void)state;
  static const struct {
    uint64_t low, high, key;
    uint32_t expected[4];
  } cases[] = {
      {0, 0, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {UINT64_MAX, UINT64_MAX, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {0x85a308d3243f6a88,
       0x0370734413198a2e,
       0x299f31d0a4093822,
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  };
  for (int k = 0; k < GLIA_COUNT(cases); k++) {
    glia_philox_t drawn = glia_philox(cases[k].low, cases[k].high, cases[k].key);
    assert_memory_equal(drawn.word, cases[k].expected, sizeof drawn.word);
  }
}

static void draw(glia_function_t function, void *out) {
  glia_primitives()->function[function][GLIA_I64](out, indices, seeds, offsets, COUNT);
}

static void draws_are_pure_functions(void **state) {
  (void)state;
  test_rng_t rng = {1};
  uint64_t index = UINT64_MAX - 20, seed = test_bits(&rng), offset = test_bits(&rng);
  for (int i = 0; i < COUNT; i++) {
    // Runs of all lengths, broken by each of the three arguments.
    switch (i < 50 ? -1 : test_integer(&rng, 0, i < COUNT / 2 ? 200 : 8)) {
      case 0: index = test_bits(&rng) >> test_integer(&rng, 0, 63); break;
      case 1: seed ^= UINT64_C(1) << test_integer(&rng, 0, 63); break;
      case 2: offset ^= UINT64_C(1) << test_integer(&rng, 0, 63); break;
      case 3: index--; break;
      default: break;
    }
    indices[i] = index++, seeds[i] = seed, offsets[i] = offset;
  }
  static float uniform[COUNT];
  static uint64_t bits[COUNT];
  draw(GLIA_FN_UNIFORM, uniform);
  draw(GLIA_FN_RANDOM_BITS, bits);
  for (int k = 0; k < COUNT; k++) {
    uint64_t i = indices[k];
    glia_philox_t drawn = glia_philox(i / 64 * 16 + i % 16, offsets[k], seeds[k]);
    assert_close(uniform[k], (drawn.word[i / 16 % 4] >> 8) * 0x1p-24, 0);
    drawn = glia_philox((UINT64_C(1) << 63) + i / 32 * 16 + i % 16, offsets[k], seeds[k]);
    const uint32_t *pair = &drawn.word[i / 16 % 2 * 2];
    assert_int_equal(bits[k], pair[0] | (uint64_t)pair[1] << 32);
  }
}

// In standard deviations, for independent uniform numbers.
static double correlation(const float *a, const float *b, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += (a[i] - 0.5) * (b[i] - 0.5);
  return sum * 12 / sqrt(count);
}

static void neighbouring_streams_are_uncorrelated(void **state) {
  (void)state;
  enum { STREAMS = 5 };
  static float streams[STREAMS][COUNT];
  static uint64_t bits[COUNT];
  for (int s = 0; s < 3; s++) {
    for (int i = 0; i < COUNT; i++)
      indices[i] = (uint64_t)i, seeds[i] = s == 0, offsets[i] = s == 1;
    draw(GLIA_FN_UNIFORM, streams[s]);
  }
  draw(GLIA_FN_RANDOM_BITS, bits);
  for (int i = 0; i < COUNT; i++) {
    streams[3][i] = (float)(uint32_t)bits[i] * 0x1p-32F;
    streams[4][i] = (float)(bits[i] >> 32) * 0x1p-32F;
  }
  for (int s = 0; s < STREAMS; s++) {
    assert_close(correlation(streams[s], streams[s], COUNT) / sqrt(COUNT), 1, 0.03);
    for (int t = 0; t < STREAMS; t++) {
      for (int lag = s == t; lag <= 64; lag = lag ? 4 * lag : 1) {
        assert_close(correlation(streams[s] + lag, streams[t], COUNT - lag), 0, 4.5);
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(philox_gives_the_known_answers),
      cmocka_unit_test(draws_are_pure_functions),
      cmocka_unit_test(neighbouring_streams_are_uncorrelated),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
