// The contract of the primitives' table, and its integer functions, comparisons, casts and folds.
#include <math.h>

#include "kernels/primitives.h"
#include "support/arrays.h"

static const int64_t counts[] = {1, 3, 7, 8, 15, 17, 33, 64, 67, 131};
enum { LONGEST = 131 };

static test_array_t random_tile(glia_dtype_t lane, int64_t count, test_rng_t *rng) {
  return test_array_random(lane, count, lane == GLIA_BOOL ? 0 : -5, lane == GLIA_BOOL ? 1 : 5, rng);
}

// The last `count` values, which end where the accessible memory does.
static void *last(test_array_t array, int64_t count) {
  return array.data ? test_at(array, array.count - count) : NULL;
}

// Any suffix of the arguments gives that suffix of the results and writes nothing else, in place
// too.
static void check_suffixes(glia_function_fn *function, const test_array_t *in,
                           glia_dtype_t result) {
  test_array_t whole = test_array(result, LONGEST), part = test_array(result, LONGEST);
  function(whole.data, in[0].data, in[1].data, in[2].data, LONGEST);
  for (int k = 0; k < GLIA_COUNT(counts); k++) {
    int64_t n = counts[k];
    size_t bytes = (size_t)(n * glia_dtype_size(result));
    const void *arguments[] = {last(in[0], n), last(in[1], n), last(in[2], n)};
    int shared = k % 4;
    if (shared < 3 && in[shared].data && in[shared].dtype == result) {
      arguments[shared] = memcpy(last(part, n), last(in[shared], n), bytes);
    }
    function(last(part, n), arguments[0], arguments[1], arguments[2], n);
    for (int64_t i = LONGEST - n; i < LONGEST; i++) {
      assert_close(test_get(part, i), test_get(whole, i), 0);
    }
    assert_true(n == LONGEST || test_is_blank(part, LONGEST - n - 1));
  }
  test_array_free(whole);
  test_array_free(part);
}

static void results_do_not_depend_on_place(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (glia_dtype_t lane = 0; lane < (int)GLIA_LANE_COUNT; lane++) {
    for (glia_function_t function = 0; function < GLIA_FN_COUNT; function++) {
      const glia_function_info_t *info = &glia_functions[function];
      glia_function_fn *run = glia_primitives()->function[function][lane];
      assert_int_equal(run != NULL, (info->lanes >> lane) & 1);
      if (!run) continue;
      test_array_t in[3] = {0};
      for (int k = 0; k < info->arity; k++) {
        bool condition = k == 2 && info->signature == GLIA_SIGNATURE_SELECT;
        in[k] = random_tile(condition ? GLIA_BOOL : lane, LONGEST, &rng);
      }
      check_suffixes(run, in, glia_function_result(function, lane));
      for (int k = 0; k < 3; k++) test_array_free(in[k]);
    }
    test_array_t in[3] = {random_tile(lane, LONGEST, &rng)};
    for (glia_dtype_t to = 0; to < GLIA_DTYPE_COUNT; to++) {
      check_suffixes(glia_primitives()->cast[lane][to], in, glia_dtype_lane(to));
    }
    test_array_free(in[0]);
  }
}

typedef __int128 exact_t;

static exact_t floor_quotient(exact_t a, exact_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t power(int64_t a, int64_t b) {
  if (a == 1 || a == -1) return b & 1 ? a : 1;
  if (b < 0) return 0;
  int64_t result = 1;
  for (int bit = 62; bit >= 0; bit--) {
    result = (int64_t)((exact_t)result * result);
    if ((b >> bit) & 1) result = (int64_t)((exact_t)result * a);
  }
  return result;
}

static exact_t integer_reference(glia_function_t function, exact_t a, exact_t b, exact_t c) {
  bool shifts_out = b < 0 || b > 63;
  switch (function) {
    case GLIA_FN_NEG: return -a;
    case GLIA_FN_ABS: return a < 0 ? -a : a;
    case GLIA_FN_NOT: return ~a;
    case GLIA_FN_ADD: return a + b;
    case GLIA_FN_SUB: return a - b;
    case GLIA_FN_MUL: return a * b;
    case GLIA_FN_FMA: return a * b + c;
    case GLIA_FN_DIV: return b ? a / b : 0;
    case GLIA_FN_FLOOR_DIV: return b ? floor_quotient(a, b) : 0;
    case GLIA_FN_FMOD: return b ? a % b : 0;
    case GLIA_FN_REMAINDER: return b ? a - floor_quotient(a, b) * b : 0;
    case GLIA_FN_POW: return power((int64_t)a, (int64_t)b);
    case GLIA_FN_MAX: return a > b ? a : b;
    case GLIA_FN_MIN: return a < b ? a : b;
    case GLIA_FN_AND: return a & b;
    case GLIA_FN_OR: return a | b;
    case GLIA_FN_XOR: return a ^ b;
    case GLIA_FN_SHIFT_LEFT: return shifts_out ? 0 : a * ((exact_t)1 << b);
    default: return shifts_out ? -(a < 0) : a >> b;
  }
}

static void integers_wrap_and_never_trap(void **state) {
  (void)state;
  static const int64_t edges[] = {0,  1,  -1,  2,           -2,        3,        -7,
                                  63, 64, -64, 0x123456789, INT64_MAX, INT64_MIN};
  enum { EDGES = GLIA_COUNT(edges), PAIRS = EDGES * EDGES };
  int64_t a[PAIRS], b[PAIRS], out[PAIRS];
  for (int i = 0; i < PAIRS; i++) a[i] = edges[i / EDGES], b[i] = edges[i % EDGES];
  for (glia_function_t function = 0; function < GLIA_FN_UNIFORM; function++) {
    glia_function_fn *run = glia_primitives()->function[function][GLIA_I64];
    if (!run || glia_functions[function].signature != GLIA_SIGNATURE_SAME) continue;
    run(out, a, b, a, PAIRS);
    for (int i = 0; i < PAIRS; i++) {
      assert_int_equal(out[i], (int64_t)integer_reference(function, a[i], b[i], a[i]));
    }
  }
}

static void bools_follow_their_truth_tables(void **state) {
  (void)state;
  static const uint8_t a[] = {0, 0, 1, 1}, b[] = {0, 1, 0, 1};
  static const struct {
    glia_function_t function;
    uint8_t expected[4];
  } cases[] = {{GLIA_FN_NOT, {1, 1, 0, 0}}, {GLIA_FN_AND, {0, 0, 0, 1}},
               {GLIA_FN_MIN, {0, 0, 0, 1}}, {GLIA_FN_OR, {0, 1, 1, 1}},
               {GLIA_FN_MAX, {0, 1, 1, 1}}, {GLIA_FN_XOR, {0, 1, 1, 0}}};
  for (int k = 0; k < GLIA_COUNT(cases); k++) {
    uint8_t out[4];
    glia_primitives()->function[cases[k].function][GLIA_BOOL](out, a, b, NULL, 4);
    assert_memory_equal(out, cases[k].expected, 4);
  }
}

static void comparisons_and_select_agree_with_c(void **state) {
  (void)state;
  test_rng_t rng = {2};
  for (glia_dtype_t lane = 0; lane < (int)GLIA_LANE_COUNT; lane++) {
    test_array_t a = test_array(lane, LONGEST), b = test_array(lane, LONGEST);
    test_array_t out = test_array(lane, LONGEST), truth = test_array(GLIA_BOOL, LONGEST);
    for (int64_t i = 0; i < 2 * LONGEST; i++) {
      double value = (double)test_integer(&rng, -1, 2);
      test_set(i % 2 ? a : b, i / 2, value == 2 && glia_dtype_is_float(lane) ? NAN : value);
    }
    for (glia_function_t function = GLIA_FN_EQ; function <= GLIA_FN_LE; function++) {
      glia_primitives()->function[function][lane](truth.data, a.data, b.data, NULL, LONGEST);
      glia_primitives()->function[GLIA_FN_SELECT][lane](out.data, a.data, b.data, truth.data,
                                                        LONGEST);
      for (int64_t i = 0; i < LONGEST; i++) {
        double x = test_get(a, i), y = test_get(b, i);
        bool expected = (bool[]){x == y, x != y, x < y, x <= y}[function - GLIA_FN_EQ];
        assert_close(test_get(truth, i), expected, 0);
        assert_close(test_get(out, i), expected ? x : y, 0);
      }
    }
    test_array_free(a), test_array_free(b), test_array_free(out), test_array_free(truth);
  }
}

// What a value is replaced with, before it wraps, when a float does not fit the integer.
static double saturated(double value, glia_dtype_t from, glia_dtype_t to) {
  if (!glia_dtype_is_float(from) || glia_dtype_lane(to) != GLIA_I64) return value;
  double limit = to == GLIA_I32 || to == GLIA_I16 ? 0x1p31 : 0x1p63;
  return fabs(value) < limit ? value : -limit;
}

static void casts_round_and_wrap(void **state) {
  (void)state;
  static const double values[] = {
      0,   1,    -1,         0.5,   -2.9,  127,    128,   255.9,      -129,      257,
      259, 2049, 2051,       65519, 65520, -40000, 1e-6,  1 + 0x1p-8, 0x1p-25,   0x1.8p-24,
      3e9, -3e9, 0x1p40 + 5, 1e-60, 1e30,  -1e30,  1e300, INFINITY,   -INFINITY, NAN};
  enum { VALUES = GLIA_COUNT(values) };
  for (glia_dtype_t from = 0; from < (int)GLIA_LANE_COUNT; from++) {
    test_array_t in = test_array(from, VALUES);
    for (int i = 0; i < VALUES; i++) test_set(in, i, saturated(values[i], GLIA_F64, from));
    for (glia_dtype_t to = 0; to < GLIA_DTYPE_COUNT; to++) {
      test_array_t out = test_array(glia_dtype_lane(to), VALUES), expected = test_array(to, VALUES);
      glia_primitives()->cast[from][to](out.data, in.data, NULL, NULL, VALUES);
      for (int i = 0; i < VALUES; i++) {
        test_set(expected, i, saturated(test_get(in, i), from, to));
        assert_close(test_get(out, i), test_get(expected, i), 0);
      }
      test_array_free(out), test_array_free(expected);
    }
    test_array_free(in);
  }
}

// Compares a fold with its function applied from left to right.
static void check_fold(glia_function_t function, test_array_t tile, int64_t count) {
  test_array_t results = test_array(tile.dtype, 2);
  int64_t first = tile.count - count;
  test_set(results, 0, test_get(tile, first));
  for (int64_t i = first + 1; i < tile.count; i++) {
    glia_primitives()->function[function][tile.dtype](results.data, results.data, test_at(tile, i),
                                                      NULL, 1);
  }
  glia_primitives()->fold[function][tile.dtype](test_at(results, 1), test_at(tile, first), count);
  assert_close(test_get(results, 1), test_get(results, 0), 0);
  test_array_free(results);
}

static void folds_see_every_value(void **state) {
  (void)state;
  static const glia_function_t functions[] = {GLIA_FN_ADD, GLIA_FN_MUL, GLIA_FN_MAX, GLIA_FN_MIN};
  test_rng_t rng = {3};
  for (glia_dtype_t lane = 0; lane < (int)GLIA_LANE_COUNT; lane++) {
    test_array_t tile = test_array(lane, LONGEST);
    for (int trial = 0; trial < 6 * GLIA_COUNT(counts); trial++) {
      // One value stands out from a constant background.
      int64_t count = counts[trial / 6];
      double odd = (double[]){-4, 4, 0, 1, NAN, -INFINITY}[trial % 6];
      double background = lane == GLIA_BOOL ? odd == 0 : (trial % 2 ? -1 : 1);
      if (!glia_dtype_is_float(lane) && !isfinite(odd)) continue;
      for (int64_t i = 0; i < LONGEST; i++) test_set(tile, i, background);
      test_set(tile, LONGEST - test_integer(&rng, 1, count), odd);
      for (int k = 0; k < GLIA_COUNT(functions); k++) {
        if (glia_functions[functions[k]].lanes >> lane & 1) check_fold(functions[k], tile, count);
      }
    }
    test_array_free(tile);
  }
}

static void sums_are_more_accurate_than_a_running_sum(void **state) {
  (void)state;
  float tile[1024], sum;  // one running sum of these is off by 1e-5
  for (int i = 0; i < GLIA_COUNT(tile); i++) tile[i] = 0.1F;
  glia_primitives()->fold[GLIA_FN_ADD][GLIA_F32](&sum, tile, GLIA_COUNT(tile));
  assert_close(sum / (1024.0 * 0.1F), 1, 1e-6);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(results_do_not_depend_on_place),
      cmocka_unit_test(integers_wrap_and_never_trap),
      cmocka_unit_test(bools_follow_their_truth_tables),
      cmocka_unit_test(comparisons_and_select_agree_with_c),
      cmocka_unit_test(casts_round_and_wrap),
      cmocka_unit_test(folds_see_every_value),
      cmocka_unit_test(sums_are_more_accurate_than_a_running_sum),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
