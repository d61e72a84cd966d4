// Running sums and the places of extremes, for every type and several layouts.
#include <math.h>

#include "kernels/scan.h"
#include "support/arrays.h"

static const int64_t shapes[][3] = {{1, 1, 1}, {5, 10, 1}, {3, 1700, 1}, {2, 200, 3}, {2, 19, 70}};

typedef enum action { SUM, LARGEST, SMALLEST } action_t;

typedef struct job {
  glia_scan_t scan;
  action_t action;
} job_t;

static void work(void *context, glia_worker_t *worker) {
  const job_t *job = context;
  if (job->action == SUM) {
    glia_cumsum(&job->scan, worker);
  } else {
    glia_arg_extreme(&job->scan, job->action == LARGEST, worker);
  }
}

static bool beats(action_t action, double value, double best) {
  if (isnan(value) || isnan(best)) return !isnan(best);
  return action == LARGEST ? value > best : value < best;
}

static void reference(const job_t *job, test_array_t x, test_array_t out) {
  const glia_scan_t *scan = &job->scan;
  const int64_t *from = scan->x.stride, *to = scan->out.stride;
  for (int64_t k = 0; k < scan->outer * scan->inner; k++) {
    int64_t outer = k / scan->inner, inner = k % scan->inner, place = 0;
    int64_t start = outer * from[0] + inner * from[2];
    double sum = 0;
    for (int64_t i = 0; i < scan->length; i++) {
      double value = test_get(x, start + i * from[1]);
      sum += value;
      if (job->action == SUM) test_set(out, outer * to[0] + i * to[1] + inner * to[2], sum);
      if (beats(job->action, value, test_get(x, start + place * from[1]))) place = i;
    }
    if (job->action != SUM) test_set(out, outer * to[0] + inner * to[1], (double)place);
  }
}

static void check(action_t action, glia_dtype_t dtype, const int64_t *shape, test_rng_t *rng) {
  int64_t length = shape[1], inner = shape[2], count = shape[0] * length * inner;
  bool transposed = test_bits(rng) % 2;
  test_array_t x = test_array_random(dtype, count, 0, dtype == GLIA_BOOL ? 0 : 3, rng);
  // Few values stand out, so that they tie and lie in late tiles.
  for (int k = 0; k < 9; k++) {
    double odd = k == 8 && glia_dtype_is_float(dtype) ? NAN : (k % 2 ? 9 : -9);
    test_set(x, test_integer(rng, 0, count - 1), odd);
  }
  test_array_t out = test_array(action == SUM ? dtype : GLIA_I64, 2 * count);
  test_array_t expected = test_array_copy(out);
  job_t job = {{shape[0],
                length,
                inner,
                {x.data, dtype, {length * inner, transposed ? 1 : inner, transposed ? length : 1}},
                {out.data, out.dtype, {2 * length * inner, 2 * inner, 2}}},
               action};
  if (action != SUM) job.scan.out.stride[0] = 2 * inner, job.scan.out.stride[1] = 2;
  reference(&job, x, expected);
  glia_team_run(dtype == GLIA_F32 ? 2 + (int)action % 2 : 1, work, &job);
  for (int64_t i = 0; i < out.count; i++) assert_close(test_get(out, i), test_get(expected, i), 0);
  test_array_free(x), test_array_free(out), test_array_free(expected);
}

static void check_all(action_t action) {
  test_rng_t rng = {action};
  for (glia_dtype_t dtype = 0; dtype < GLIA_DTYPE_COUNT; dtype++) {
    if (action == SUM && dtype == GLIA_BOOL) continue;
    for (int s = 0; s < GLIA_COUNT(shapes); s++) check(action, dtype, shapes[s], &rng);
  }
}

static void sums_are_kept_wide(void **state) {
  (void)state;
  check_all(SUM);
}

static void the_first_extreme_wins(void **state) {
  (void)state;
  check_all(LARGEST);
  check_all(SMALLEST);
}

static void large_integers_stay_exact_past_32_bits(void **state) {
  (void)state;
  const int64_t far = (INT64_C(1) << 32) + 1;
  test_array_t x = test_array_sparse(GLIA_I64, far + 1);
  // Through test_at, since Clang 14 takes two stores a constant 2^32 + 1 apart for neighbours.
  *(int64_t *)test_at(x, 0) = INT64_MAX - 1;
  *(int64_t *)test_at(x, far) = INT64_MAX;
  int64_t out[2];
  glia_scan_t scan = {1, 2, 1, {x.data, GLIA_I64, {0, far, 0}}, {out, GLIA_I64, {0, 1, 0}}};
  glia_arg_extreme(&scan, true, &GLIA_SOLO_WORKER);
  assert_int_equal(out[0], 1);
  glia_cumsum(&scan, &GLIA_SOLO_WORKER);
  assert_int_equal(out[0], INT64_MAX - 1);
  assert_int_equal(out[1], -3);
  test_array_free(x);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sums_are_kept_wide),
      cmocka_unit_test(the_first_extreme_wins),
      cmocka_unit_test(large_integers_stay_exact_past_32_bits),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
