// One step of AdamW against its formula in float64.
#include <math.h>

#include "kernels/adamw.h"
#include "support/arrays.h"

enum { PARAM, MEAN, SQUARE, GRAD, SCALED_GRAD, ARRAY_COUNT };

static void work(void *context, glia_worker_t *worker) {
  glia_adamw_run(context, worker);
}

static void expect(test_array_t array, int64_t i, double exact) {
  assert_close(test_get(array, i), exact, test_rounding(array.dtype) * fabs(exact) + 5e-7);
}

// `scaled` is the array that receives the scaled gradient, or ARRAY_COUNT for none.
static void check(glia_dtype_t dtype, int64_t count, int scaled, test_rng_t *rng) {
  test_array_t after[ARRAY_COUNT], before[ARRAY_COUNT];
  for (int k = 0; k < ARRAY_COUNT; k++) {
    after[k] = test_array_random(dtype, count, k == SQUARE ? 0.01 : -1, 1, rng);
    before[k] = test_array_copy(after[k]);
  }
  glia_adamw_t update = {.count = count,
                         .dtype = dtype,
                         .param = after[PARAM].data,
                         .mean = after[MEAN].data,
                         .square = after[SQUARE].data,
                         .grad = after[GRAD].data,
                         .scaled_grad = scaled == ARRAY_COUNT ? NULL : after[scaled].data,
                         .grad_scale = 0.7F,
                         .mean_weight = count % 2 ? 0.1F : 0.8F,
                         .square_decay = 0.95F,
                         .square_weight = 0.05F,
                         .param_decay = 0.99F,
                         .step = -0.1F,
                         .correction = 0.6F,
                         .eps = 0.01F};
  glia_team_run((int)test_integer(rng, 1, 3), work, &update);
  for (int64_t i = 0; i < count; i++) {
    double g = test_get(before[GRAD], i) * update.grad_scale, mean = test_get(before[MEAN], i);
    mean += update.mean_weight * (g - mean);
    double square =
        test_get(before[SQUARE], i) * update.square_decay + update.square_weight * g * g;
    double change = update.step * mean / (sqrt(square) / update.correction + update.eps);
    expect(after[MEAN], i, mean);
    expect(after[SQUARE], i, square);
    expect(after[PARAM], i, test_get(before[PARAM], i) * update.param_decay + change);
    for (int k = GRAD; k <= SCALED_GRAD; k++)
      expect(after[k], i, k == scaled ? g : test_get(before[k], i));
  }
  for (int k = 0; k < ARRAY_COUNT; k++) test_array_free(after[k]), test_array_free(before[k]);
}

static void a_step_matches_the_formula(void **state) {
  (void)state;
  static const glia_dtype_t types[] = {GLIA_F32, GLIA_BF16, GLIA_F16};
  static const int64_t counts[] = {1, 10, 64, 129, 1003};
  test_rng_t rng = {1};
  for (int t = 0; t < GLIA_COUNT(types); t++) {
    for (int c = 0; c < GLIA_COUNT(counts); c++)
      check(types[t], counts[c], GRAD + (t + c) % 3, &rng);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_step_matches_the_formula)};
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
