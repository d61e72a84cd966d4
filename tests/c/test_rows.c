// Norms, softmax and cross-entropy against their formulas in float64.
#include <float.h>
#include <math.h>

#include "kernels/rows.h"
#include "support/arrays.h"

enum { WIDEST = 4200, MAX_ARRAYS = 16 };

static const int64_t shapes[][2] = {{1, 1},  {7, 3},   {300, 10},  {2, 16},
                                    {5, 33}, {4, 200}, {2, WIDEST}};
static const glia_dtype_t types[][2] = {
    {GLIA_F32, GLIA_F32}, {GLIA_BF16, GLIA_BF16}, {GLIA_F16, GLIA_F32}, {GLIA_F32, GLIA_F16}};

// One shape, with the types of inputs and outputs, and the arrays made for it.
typedef struct trial {
  int64_t rows, width;
  glia_dtype_t in, out;
  int number, array_count;
  test_rng_t rng;
  test_array_t arrays[MAX_ARRAYS];
} trial_t;

static void finish(trial_t *trial) {
  for (int k = 0; k < trial->array_count; k++) test_array_free(trial->arrays[k]);
}

static void for_each_trial(void (*check)(trial_t *)) {
  for (int number = 0; number < GLIA_COUNT(shapes) * GLIA_COUNT(types); number++) {
    const int64_t *shape = shapes[number % GLIA_COUNT(shapes)];
    const glia_dtype_t *type = types[number / GLIA_COUNT(shapes)];
    trial_t trial = {shape[0], shape[1],         type[0],
                     type[1],  .number = number, .rng = {(uint64_t)number}};
    check(&trial);
    finish(&trial);
  }
}

// Blank, with a gap after each row. A vector is a matrix of one column.
static glia_operand_t output(trial_t *trial, glia_dtype_t dtype, int64_t rows, int64_t columns) {
  test_array_t array = test_array(dtype, rows * (columns + 1) - 1);
  trial->arrays[trial->array_count++] = array;
  return (glia_operand_t){array.data, dtype, {columns + 1, 1}};
}

static double get(glia_operand_t operand, int64_t row, int64_t column) {
  return test_get((test_array_t){operand.data, operand.dtype, 0}, row * operand.stride[0] + column);
}

static void set(glia_operand_t operand, int64_t row, int64_t column, double value) {
  test_set((test_array_t){operand.data, operand.dtype, 0}, row * operand.stride[0] + column, value);
}

static glia_operand_t input(trial_t *trial, int64_t rows, int64_t columns, double low,
                            double high) {
  glia_operand_t operand = output(trial, trial->in, rows, columns);
  for (int64_t i = 0; i < rows * columns; i++) {
    set(operand, i / columns, i % columns, test_real(&trial->rng, low, high));
  }
  return operand;
}

// Allows for the operand's own rounding, and for float32 arithmetic on terms of size `scale`.
static void expect(glia_operand_t operand, int64_t row, int64_t column, double exact,
                   double scale) {
  double underflow = operand.dtype == GLIA_F16 ? 0x1p-25 : 2 * FLT_MIN;
  double tolerance = test_rounding(operand.dtype) * fabs(exact) + 1e-6 * scale + underflow;
  double actual = get(operand, row, column);
  if (!test_is_close(actual, exact, tolerance)) {
    fail_msg("[%ld, %ld] is %.9g, not %.9g", row, column, actual, exact);
  }
  if (row > 0) assert_true(isnan(get(operand, row, -1)));  // the gap
}

static void expect_gradient(glia_operand_t operand, int64_t row, int64_t column, double exact,
                            double scale) {
  expect(operand, row, column, exact, scale);
  assert_int_not_equal(fpclassify((float)get(operand, row, column)), FP_SUBNORMAL);
}

typedef struct job {
  const glia_norm_t *norm;
  const glia_softmax_t *softmax;
  const glia_cross_entropy_t *loss;
  bool backward;
  void *workspace;
} job_t;

static void work(void *context, glia_worker_t *worker) {
  const job_t *job = context;
  if (job->norm) {
    (job->backward ? glia_norm_backward : glia_norm_forward)(job->norm, job->workspace, worker);
  } else if (job->softmax) {
    (job->backward ? glia_softmax_backward : glia_softmax_forward)(job->softmax, job->workspace,
                                                                   worker);
  } else {
    (job->backward ? glia_cross_entropy_backward : glia_cross_entropy_forward)(job->loss, worker);
  }
}

static void run(const trial_t *trial, job_t job) {
  int threads = 1 + trial->number % 3;
  int64_t bytes = job.norm ? glia_norm_workspace(job.norm, threads) : 0;
  if (job.softmax) bytes = glia_softmax_workspace(job.softmax, threads);
  test_array_t workspace = test_array(GLIA_U8, bytes);
  job.workspace = workspace.data;
  glia_team_run(threads, work, &job);
  test_array_free(workspace);
}

static double weight_of(const glia_norm_t *norm, int64_t column) {
  return norm->weight.data ? get(norm->weight, column, 0) : 1;
}

static void check_norm_forward(const glia_norm_t *norm) {
  for (int64_t row = 0; row < norm->rows; row++) {
    double mean = 0, variance = 0, width = (double)norm->width;
    for (int64_t i = 0; norm->mean.data && i < norm->width; i++)
      mean += get(norm->x, row, i) / width;
    for (int64_t i = 0; i < norm->width; i++)
      variance += pow(get(norm->x, row, i) - mean, 2) / width;
    double rstd = 1 / sqrt(variance + norm->eps);
    // PyTorch too saves NaN as the mean of a row with an infinity.
    if (norm->mean.data) expect(norm->mean, row, 0, isinf(mean) ? NAN : mean, 1);
    expect(norm->rstd, row, 0, rstd, rstd);
    for (int64_t i = 0; i < norm->width; i++) {
      double y = (get(norm->x, row, i) - mean) * rstd * weight_of(norm, i);
      y += norm->bias.data ? get(norm->bias, i, 0) : 0;
      expect(norm->y, row, i, y, 1 + 0.2 * fabs(mean) * rstd);  // the mean is rounded to float32
    }
  }
}

static void check_norm_backward(const glia_norm_t *norm) {
  double grad_weight[WIDEST] = {0}, grad_bias[WIDEST] = {0}, normal[WIDEST];
  for (int64_t row = 0; row < norm->rows; row++) {
    double mean = norm->mean.data ? get(norm->mean, row, 0) : 0, rstd = get(norm->rstd, row, 0);
    double offset = 0, slope = 0;
    for (int64_t i = 0; i < norm->width; i++) {
      double gradient = get(norm->grad_y, row, i), share = weight_of(norm, i) / (double)norm->width;
      normal[i] = (get(norm->x, row, i) - mean) * rstd;
      grad_weight[i] += gradient * normal[i];
      grad_bias[i] += gradient;
      offset += norm->mean.data ? gradient * share : 0;
      slope += gradient * share * normal[i];
    }
    for (int64_t i = 0; norm->grad_x.data && i < norm->width; i++) {
      double weighted = get(norm->grad_y, row, i) * weight_of(norm, i);
      expect_gradient(norm->grad_x, row, i, rstd * (weighted - offset - normal[i] * slope), rstd);
    }
  }
  for (int64_t i = 0; i < norm->width; i++) {
    double scale = sqrt((double)norm->rows);
    if (norm->grad_weight.data) expect_gradient(norm->grad_weight, i, 0, grad_weight[i], scale);
    if (norm->grad_bias.data) expect_gradient(norm->grad_bias, i, 0, grad_bias[i], scale);
  }
}

static bool usually(trial_t *trial) {
  return test_integer(&trial->rng, 0, 3) != 0;
}

static void check_norm(trial_t *trial) {
  int64_t rows = trial->rows, width = trial->width;
  double centre = trial->number % 2 ? 0 : 1000;  // where E[x^2] - E[x]^2 would fail
  glia_norm_t norm = {.rows = rows, .width = width, .eps = 1e-5};
  norm.x = input(trial, rows, width, centre - 3, centre + 3);
  norm.y = output(trial, trial->out, rows, width);
  norm.rstd = output(trial, GLIA_F32, rows, 1);
  norm.grad_y = input(trial, rows, width, -1, 1);
  if (usually(trial)) norm.mean = output(trial, GLIA_F32, rows, 1);
  if (usually(trial)) norm.weight = input(trial, width, 1, -2, 2);
  if (usually(trial)) norm.bias = input(trial, width, 1, -1, 1);
  if (usually(trial)) norm.grad_x = output(trial, trial->out, rows, width);
  if (usually(trial)) norm.grad_weight = output(trial, trial->out, width, 1);
  if (usually(trial)) norm.grad_bias = output(trial, trial->in, width, 1);
  if (rows == 7) set(norm.x, 2, 1, NAN), set(norm.x, 4, 2, INFINITY);
  run(trial, (job_t){.norm = &norm});
  check_norm_forward(&norm);
  run(trial, (job_t){.norm = &norm, .backward = true});
  check_norm_backward(&norm);
}

static void norms_match_their_formulas(void **state) {
  (void)state;
  for_each_trial(check_norm);
}

static void a_constant_row_normalizes_to_zero(void **state) {
  (void)state;
  trial_t trial = {.in = GLIA_F32};
  glia_norm_t norm = {.rows = 1, .width = 777, .eps = 1e-12};
  norm.x = input(&trial, 1, norm.width, 123.456, 123.456);
  norm.y = output(&trial, GLIA_F32, 1, norm.width);
  norm.mean = output(&trial, GLIA_F32, 1, 1);
  norm.rstd = output(&trial, GLIA_F32, 1, 1);
  run(&trial, (job_t){.norm = &norm});
  expect(norm.rstd, 0, 0, 1e6, 1e6);
  for (int64_t i = 0; i < norm.width; i++) expect(norm.y, 0, i, 0, 0);
  finish(&trial);
}

// Logits, with rows that are large, spread out, masked or not finite.
static glia_operand_t logits(trial_t *trial) {
  glia_operand_t x = input(trial, trial->rows, trial->width, -6, 6);
  for (int64_t row = 0; row < trial->rows; row++) {
    int64_t kind = (row + trial->number / 2) % 8,
            chosen = test_integer(&trial->rng, 0, trial->width - 1);
    for (int64_t i = 0; i < trial->width; i++) {
      if (kind == 1) set(x, row, i, get(x, row, i) + 10000);
      if (kind == 2) set(x, row, i, get(x, row, i) * 10);
      if (kind == 3 || kind == 4 || (kind == 5 && i < trial->width * 2 / 3))
        set(x, row, i, -INFINITY);
    }
    if (kind == 4 || kind == 6) set(x, row, chosen, NAN);
    if (kind == 7) set(x, row, chosen, INFINITY);
  }
  return x;
}

// Returns whether the row is nothing but -infinity.
static bool log_softmax(double *y, glia_operand_t x, int64_t row, int64_t width) {
  double maximum = -INFINITY, sum = 0;
  bool masked = true;
  for (int64_t i = 0; i < width; i++) maximum = fmax(maximum, get(x, row, i));
  for (int64_t i = 0; i < width; i++) masked &= get(x, row, i) == -INFINITY;
  for (int64_t i = 0; i < width; i++) sum += exp(get(x, row, i) - maximum);
  for (int64_t i = 0; i < width; i++) y[i] = get(x, row, i) - maximum - log(sum);
  return masked;
}

// Rounding a logarithm to float32 costs its exponential this much.
static double scale_of_exp(double logarithm) {
  return isfinite(logarithm) ? exp(logarithm) * (1 - logarithm / 8) : 0;
}

static void check_softmax_row(const glia_softmax_t *softmax, int64_t row) {
  double y[WIDEST], sum = 0, scale = 1;
  bool logarithmic = softmax->kind == GLIA_SOFTMAX_LOG;
  bool zeros =
      log_softmax(y, softmax->x, row, softmax->width) && softmax->kind == GLIA_SOFTMAX_SAFE;
  for (int64_t i = 0; i < softmax->width; i++) {
    if (logarithmic) {
      expect(softmax->y, row, i, y[i], 1 - y[i] / 8);
    } else {
      expect(softmax->y, row, i, zeros ? 0 : exp(y[i]), scale_of_exp(y[i]));
    }
    sum += get(softmax->grad_y, row, i) * (logarithmic ? 1 : get(softmax->y, row, i));
  }
  if (logarithmic) scale = sqrt((double)softmax->width);
  for (int64_t i = 0; i < softmax->width; i++) {
    double gradient = get(softmax->grad_y, row, i), out = get(softmax->y, row, i);
    if (logarithmic) {
      expect_gradient(softmax->grad_x, row, i, gradient - exp(out) * sum, 0.1 + exp(out) * scale);
    } else {
      expect_gradient(softmax->grad_x, row, i, out * (gradient - sum), out);
    }
  }
}

static void check_softmax(trial_t *trial) {
  glia_softmax_t softmax = {.rows = trial->rows, .width = trial->width, .x = logits(trial)};
  softmax.grad_y = input(trial, trial->rows, trial->width, -1, 1);
  for (softmax.kind = GLIA_SOFTMAX_PLAIN; softmax.kind <= GLIA_SOFTMAX_SAFE; softmax.kind++) {
    softmax.y = output(trial, trial->out, trial->rows, trial->width);
    softmax.grad_x = output(trial, trial->in, trial->rows, trial->width);
    run(trial, (job_t){.softmax = &softmax});
    run(trial, (job_t){.softmax = &softmax, .backward = true});
    for (int64_t row = 0; row < trial->rows; row++) check_softmax_row(&softmax, row);
  }
}

static void softmax_matches_its_formulas(void **state) {
  (void)state;
  for_each_trial(check_softmax);
}

static void check_loss_row(const glia_cross_entropy_t *loss, int64_t row) {
  double y[WIDEST];
  int64_t target = (int64_t)get(loss->target, row, 0);
  bool counted = target >= 0 && target < loss->width;
  if (loss->normalizer.data) {
    log_softmax(y, loss->x, row, loss->width);
    expect(loss->picked, row, 0, counted ? y[target] : 0, counted ? 1 - y[target] / 8 : 0);
  }
  double gradient = counted ? get(loss->grad_picked, row, 0) : 0;
  for (int64_t i = 0; i < loss->width; i++) {
    double logarithm = loss->normalizer.data ? y[i] : get(loss->x, row, i);
    double hot = i == target;
    expect_gradient(loss->grad_x, row, i, gradient * (hot - exp(logarithm)),
                    hot + scale_of_exp(logarithm));
  }
}

static void check_loss(trial_t *trial) {
  int64_t rows = trial->rows, width = trial->width;
  glia_cross_entropy_t loss = {.rows = rows, .width = width, .x = logits(trial)};
  loss.target = output(trial, GLIA_I64, rows, 1);
  for (int64_t row = 0; row < rows; row++) {
    double outside = row % 2 ? -100 : (double)width;
    set(loss.target, row, 0,
        usually(trial) ? (double)test_integer(&trial->rng, 0, width - 1) : outside);
  }
  loss.picked = output(trial, trial->out, rows, 1);
  loss.normalizer = output(trial, GLIA_F32, rows, 2);
  loss.grad_picked = input(trial, rows, 1, -1, 1);
  loss.grad_x = output(trial, trial->out, rows, width);
  run(trial, (job_t){.loss = &loss});
  run(trial, (job_t){.loss = &loss, .backward = true});
  for (int64_t row = 0; row < rows; row++) check_loss_row(&loss, row);

  loss.normalizer.data = NULL;
  loss.x = input(trial, rows, width, -100, 0);
  run(trial, (job_t){.loss = &loss, .backward = true});
  for (int64_t row = 0; row < rows; row++) check_loss_row(&loss, row);
}

static void cross_entropy_matches_its_formulas(void **state) {
  (void)state;
  for_each_trial(check_loss);
}

static void a_whole_vocabulary_sums_accurately_past_32_bits(void **state) {
  (void)state;
  const int64_t width = 150001, far = (INT64_C(1) << 32) + 3;
  trial_t trial = {.number = 1};
  test_array_t x = test_array_sparse(GLIA_F32, far + width);
  test_set(x, far + width - 1, 1);
  int64_t target = width - 1;
  glia_cross_entropy_t loss = {.rows = 2, .width = width, .x = {x.data, GLIA_F32, {far, 1}}};
  loss.target = (glia_operand_t){&target, GLIA_I64, {0}};
  loss.picked = output(&trial, GLIA_F32, 2, 1);
  loss.normalizer = output(&trial, GLIA_F32, 2, 2);
  run(&trial, (job_t){.loss = &loss});
  expect(loss.picked, 0, 0, -log((double)width), 1);
  expect(loss.picked, 1, 0, 1 - log((double)width - 1 + M_E), 1);
  test_array_free(x);
  finish(&trial);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(norms_match_their_formulas),
      cmocka_unit_test(a_constant_row_normalizes_to_zero),
      cmocka_unit_test(softmax_matches_its_formulas),
      cmocka_unit_test(cross_entropy_matches_its_formulas),
      cmocka_unit_test(a_whole_vocabulary_sums_accurately_past_32_bits),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
