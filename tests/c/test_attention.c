// Attention and its gradients against the definition, computed in float64.
#include <math.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/attention.h"
#include "support/floats.h"

typedef enum mask_kind {
  MASK_NONE,
  MASK_DENSE,    // finite values
  MASK_WINDOW,   // a band behind the diagonal
  MASK_PADDING,  // the first keys are hidden, and with causality the first queries see nothing
  MASK_PATCHES,  // squares that are hidden, plain or mixed
  MASK_KINDS,
} mask_kind_t;

typedef struct trial {
  glia_attention_t attention;
  test_floats_t q, k, v, out, mask, logsumexp, grad_out, grad_q, grad_k, grad_v;
  void *workspace;
} trial_t;

static void forward(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  glia_attention_forward(&trial->attention, trial->workspace, worker);
}

static void backward(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  glia_attention_backward(&trial->attention, trial->workspace, worker);
}

static void run_forward(trial_t *trial, int workers) {
  trial->workspace = test_fenced(glia_attention_forward_workspace(&trial->attention, workers));
  glia_team_run(workers, forward, trial);
}

static void run_both(trial_t *trial, int workers) {
  run_forward(trial, workers);
  trial->workspace = test_fenced(glia_attention_backward_workspace(&trial->attention, workers));
  glia_team_run(workers, backward, trial);
}

static test_floats_t make_array(test_rng_t *rng, glia_dtype_t dtype, const int64_t shape[4],
                                glia_operand_t *operand) {
  static const char *const orders[] = {"0123", "0213", "0_2_1_3", "2013"};
  test_floats_t array = test_floats(rng, dtype, 4, shape, orders[test_integer(rng, 0, 3)]);
  if (shape[3] == 1) array.operand.stride[3] = test_integer(rng, 0, 5);
  *operand = array.operand;
  return array;
}

// Inputs are random, in random layouts. There is no mask yet.
static trial_t make_trial(test_rng_t *rng, glia_attention_t sizes, glia_dtype_t dtype) {
  trial_t trial = {.attention = sizes};
  glia_attention_t *a = &trial.attention;
  const int64_t q[] = {a->batch, a->heads, a->queries, a->depth};
  const int64_t k[] = {a->batch, a->kv_heads, a->keys, a->depth};
  const int64_t v[] = {a->batch, a->kv_heads, a->keys, a->value_depth};
  const int64_t out[] = {a->batch, a->heads, a->queries, a->value_depth};
  trial.q = make_array(rng, dtype, q, &a->q);
  trial.k = make_array(rng, dtype, k, &a->k);
  trial.v = make_array(rng, dtype, v, &a->v);
  trial.out = make_array(rng, dtype, out, &a->out);
  trial.grad_q = make_array(rng, dtype, q, &a->grad_q);
  trial.grad_k = make_array(rng, dtype, k, &a->grad_k);
  trial.grad_v = make_array(rng, dtype, v, &a->grad_v);
  trial.grad_out = make_array(rng, dtype, out, &a->grad_out);
  trial.logsumexp = test_floats(rng, GLIA_F32, 3, q, test_integer(rng, 0, 1) ? "012" : "02_1");
  a->logsumexp = trial.logsumexp.operand;
  const test_floats_t *inputs[] = {&trial.q, &trial.k, &trial.v, &trial.grad_out};
  for (int i = 0; i < GLIA_COUNT(inputs); i++) test_floats_fill(inputs[i], rng, 64, 0x1p-6F);
  return trial;
}

static glia_dtype_t random_type(test_rng_t *rng) {
  static const glia_dtype_t types[] = {GLIA_F32, GLIA_F32, GLIA_F32, GLIA_BF16, GLIA_F16};
  return types[test_integer(rng, 0, GLIA_COUNT(types) - 1)];
}

static float mask_value(test_rng_t *rng, mask_kind_t kind, uint64_t salt, int64_t i, int64_t j) {
  if (kind == MASK_DENSE) return (float)test_integer(rng, -32, 32) / 8;
  if (kind == MASK_WINDOW) return j <= i && i - j <= (int64_t)(salt % 100) ? 0 : -INFINITY;
  if (kind == MASK_PADDING) return j < (int64_t)(salt % 80) ? -INFINITY : 0;
  test_rng_t patch = {salt + (uint64_t)(i / 64 * 100 + j / 64)};
  int64_t look = test_integer(&patch, 0, 2);
  return look == 0 || (look == 1 && test_integer(rng, 0, 1)) ? -INFINITY : 0;
}

static void add_mask(trial_t *trial, test_rng_t *rng, mask_kind_t kind) {
  static const char *const orders[] = {"0123", "0_2_3", "23", "03", "0132", "123_", "12"};
  if (kind == MASK_NONE) return;
  glia_attention_t *a = &trial->attention;
  trial->mask =
      test_floats(rng, random_type(rng), 4, (int64_t[]){a->batch, a->heads, a->queries, a->keys},
                  orders[test_integer(rng, 0, GLIA_COUNT(orders) - 1)]);
  a->mask = trial->mask.operand;
  for (int64_t head = 0; head < a->batch * a->heads; head++) {
    uint64_t salt = test_bits(rng);
    for (int64_t i = 0; i < a->queries * a->keys; i++) {
      test_floats_set(&trial->mask, head / a->heads, head % a->heads, i / a->keys, i % a->keys,
                      mask_value(rng, kind, salt, i / a->keys, i % a->keys));
    }
  }
}

// A contiguous copy.
static double *as_doubles(const test_floats_t *array) {
  const int64_t *shape = array->shape;
  double *copy = test_fenced(shape[0] * shape[1] * shape[2] * shape[3] * (int64_t)sizeof(double));
  double *next = copy;
  for (int64_t head = 0; head < shape[0] * shape[1]; head++) {
    for (int64_t i = 0; i < shape[2]; i++) {
      for (int64_t j = 0; j < shape[3]; j++) {
        *next++ = test_floats_get(array, head / shape[1], head % shape[1], i, j);
      }
    }
  }
  return copy;
}

static double *zeros(int64_t count) {
  return memset(test_fenced(count * (int64_t)sizeof(double)), 0, (size_t)count * sizeof(double));
}

// Dropout's factors, [batch, heads, queries, keys]: the output for equal scores and v = identity.
static double *dropout_factors(const glia_attention_t *like, int workers) {
  test_rng_t rng = {1};
  int64_t keys = like->keys, count = like->batch * like->heads * like->queries * keys;
  glia_attention_t sizes = {like->batch,
                            like->heads,
                            like->queries,
                            keys,
                            1,
                            keys,
                            1,
                            .dropout = like->dropout,
                            .seed = like->seed,
                            .offset = like->offset};
  trial_t trial = make_trial(&rng, sizes, GLIA_F32);
  for (int64_t i = 0; i < like->batch * keys * keys; i++) {
    test_floats_set(&trial.v, i / keys / keys, 0, i / keys % keys, i % keys,
                    i / keys % keys == i % keys ? (float)keys : 0);
  }
  run_forward(&trial, workers);
  double *factors = as_doubles(&trial.out);
  for (int64_t i = 0; i < count; i++) {
    assert_true(factors[i] == 0 || fabs(factors[i] * (1 - like->dropout) - 1) < 1e-6);
  }
  return factors;
}

static double dot(const double *a, const double *b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

static void add_multiple(double *sum, double factor, const double *row, int64_t count) {
  for (int64_t i = 0; i < count; i++) sum[i] += factor * row[i];
}

typedef struct reference {
  const double *q, *k, *v, *grad_out, *mask, *dropout;
  const double *rounded_out;  // what backward is given
  double *out, *logsumexp, *grad_q, *grad_k, *grad_v;
  double *probabilities;  // of one query
} reference_t;

// `row` counts queries through the heads and the batch.
static void compute_row(const glia_attention_t *a, const reference_t *r, int64_t row) {
  int64_t depth = a->depth, width = a->value_depth;
  int64_t first = row / a->queries / (a->heads / a->kv_heads) * a->keys;
  int64_t keys = a->causal ? glia_min(row % a->queries + 1, a->keys) : a->keys;
  double *p = r->probabilities, greatest = -INFINITY, total = 0;
  for (int64_t j = 0; j < keys; j++) {
    p[j] = a->scale * dot(r->q + row * depth, r->k + (first + j) * depth, depth);
    if (r->mask) p[j] += r->mask[row * a->keys + j];
    greatest = fmax(greatest, p[j]);
  }
  if (greatest == -INFINITY) return;
  for (int64_t j = 0; j < keys; j++) total += p[j] = exp(p[j] - greatest);
  r->logsumexp[row] = greatest + log(total);
  const double *grad_out = r->grad_out + row * width;
  double mean = dot(grad_out, r->rounded_out + row * width, width);
  for (int64_t j = 0; j < keys; j++) {
    double factor = r->dropout ? r->dropout[row * a->keys + j] : 1, probability = p[j] / total;
    const double *k = r->k + (first + j) * depth, *v = r->v + (first + j) * width;
    double grad_score = a->scale * probability * (factor * dot(grad_out, v, width) - mean);
    add_multiple(r->out + row * width, probability * factor, v, width);
    add_multiple(r->grad_v + (first + j) * width, probability * factor, grad_out, width);
    add_multiple(r->grad_q + row * depth, grad_score, k, depth);
    add_multiple(r->grad_k + (first + j) * depth, grad_score, r->q + row * depth, depth);
  }
}

// Allows float32's error in the sums, in proportion to `sharpness`, and one rounding to the type.
static void expect_close(const char *name, const test_floats_t *array, const double *expected,
                         double sharpness) {
  glia_dtype_t dtype = array->operand.dtype;
  double rounding = dtype == GLIA_BF16 ? 0x1p-8 : dtype == GLIA_F16 ? 0x1p-11 : 0;
  const int64_t *shape = array->shape;
  const double *got = as_doubles(array);
  for (int64_t i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; i++) {
    double size = fabs(expected[i]);
    if (!(fabs(got[i] - expected[i]) <= 5e-6 * sharpness * (1 + size) + rounding * size)) {
      fail_msg("%s [%d, %d, %d, %d]: element %d is %.9g, not %.9g", name, (int)shape[0],
               (int)shape[1], (int)shape[2], (int)shape[3], (int)i, got[i], expected[i]);
    }
  }
  test_floats_check_gaps(array);
}

static void check(trial_t *trial, int workers, double sharpness) {
  const glia_attention_t *a = &trial->attention;
  run_both(trial, workers);
  int64_t rows = a->batch * a->heads * a->queries, keys = a->batch * a->kv_heads * a->keys;
  reference_t r = {.q = as_doubles(&trial->q),
                   .k = as_doubles(&trial->k),
                   .v = as_doubles(&trial->v),
                   .grad_out = as_doubles(&trial->grad_out),
                   .mask = a->mask.data ? as_doubles(&trial->mask) : NULL,
                   .dropout = a->dropout > 0 ? dropout_factors(a, 1) : NULL,
                   .rounded_out = as_doubles(&trial->out),
                   .out = zeros(rows * a->value_depth),
                   .logsumexp = zeros(rows),
                   .grad_q = zeros(rows * a->depth),
                   .grad_k = zeros(keys * a->depth),
                   .grad_v = zeros(keys * a->value_depth),
                   .probabilities = zeros(a->keys)};
  for (int64_t row = 0; row < rows; row++) compute_row(a, &r, row);
  expect_close("out", &trial->out, r.out, sharpness);
  expect_close("logsumexp", &trial->logsumexp, r.logsumexp, sharpness);
  expect_close("grad_q", &trial->grad_q, r.grad_q, sharpness);
  expect_close("grad_k", &trial->grad_k, r.grad_k, sharpness);
  expect_close("grad_v", &trial->grad_v, r.grad_v, sharpness);
  test_release_fenced();
}

static int64_t random_size(test_rng_t *rng, int64_t most) {
  static const int64_t edges[] = {1, 1, 2, 4, 5, 7, 8, 15, 17, 31, 32, 33, 63, 64, 65, 129};
  int64_t size = edges[test_integer(rng, 0, GLIA_COUNT(edges) - 1)];
  return size <= most && test_integer(rng, 0, 2) ? size : test_integer(rng, 1, most);
}

static void random_cases_match_the_definition(void **state) {
  (void)state;
  test_rng_t rng = {2};
  for (int i = 0; i < 90; i++) {
    glia_attention_t sizes = {.batch = test_integer(&rng, 1, 2), .seed = (uint64_t)i};
    sizes.kv_heads = test_integer(&rng, 1, 2);
    sizes.heads = sizes.kv_heads * test_integer(&rng, 1, 3);
    sizes.queries = random_size(&rng, 100);
    sizes.keys = random_size(&rng, 140);
    sizes.depth = random_size(&rng, 40);
    sizes.value_depth = random_size(&rng, 40);
    sizes.scale = (i % 7 ? 2 : -2) / sqrt((double)sizes.depth);
    sizes.dropout = i % 4 == 0 ? 0.3 : 0;
    sizes.causal = test_integer(&rng, 0, 1);
    trial_t trial = make_trial(&rng, sizes, random_type(&rng));
    add_mask(&trial, &rng, (mask_kind_t)(i % MASK_KINDS));
    check(&trial, 1 + i % 3, 1);
  }
}

static void long_and_deep_cases_match_the_definition(void **state) {
  (void)state;
  static const glia_attention_t cases[] = {
      {1, 1, 330, 300, 9, 5, 1, .scale = 1, .causal = true, .dropout = 0.1},
      {1, 2, 270, 290, 4, 8, 1, .scale = 1},
      {1, 1, 70, 40, 300, 513, 1, .scale = 0.1},
      {2, 10, 1, 600, 24, 17, 1, .scale = 0.5},
      {1, 6, 3, 300, 8, 70, 2, .scale = 1, .dropout = 0.5},
  };
  test_rng_t rng = {3};
  for (int i = 0; i < GLIA_COUNT(cases) * MASK_KINDS; i++) {
    trial_t trial = make_trial(&rng, cases[i / MASK_KINDS], random_type(&rng));
    add_mask(&trial, &rng, (mask_kind_t)(i % MASK_KINDS));
    check(&trial, i % 4 == 3 ? 7 : 1 + i % 4, 1);
  }
}

// Scores of some hundreds carry that much more rounding error, but must not overflow.
static void large_scores_are_stable(void **state) {
  (void)state;
  test_rng_t rng = {4};
  for (int64_t queries = 2; queries <= 40; queries += 38) {
    glia_attention_t sizes = {1, 1, queries, 300, 16, 8, 1, .scale = 128};
    trial_t trial = make_trial(&rng, sizes, GLIA_F32);
    check(&trial, 2, 128);
  }
}

static void a_nan_reaches_the_queries_that_see_it(void **state) {
  (void)state;
  test_rng_t rng = {5};
  for (int variant = 0; variant < 6; variant++) {
    int64_t count = variant & 1 ? 4 : 150, bad = count / 2;
    glia_attention_t sizes = {1, 1, count, count, 8, 8, 1, .scale = 1, .causal = true};
    trial_t trial = make_trial(&rng, sizes, GLIA_F32);
    trial.mask = test_floats(&rng, GLIA_F32, 4, (int64_t[]){1, 1, count, count}, "23");
    test_floats_fill(&trial.mask, &rng, 0, 0);
    trial.attention.mask = trial.mask.operand;
    const test_floats_t *places[] = {&trial.k, &trial.q, &trial.mask};
    test_floats_set(places[variant / 2], 0, 0, bad, 1, NAN);
    run_both(&trial, 1);
    for (int64_t i = 0; i < count; i++) {
      bool sees = variant < 2 ? i >= bad : i == bad;
      assert_int_equal(!!isnan(test_floats_get(&trial.out, 0, 0, i, 7)), sees);
      assert_int_equal(!!isnan(test_floats_get(&trial.logsumexp, 0, 0, i, 0)), sees);
    }
    assert_true(isnan(test_floats_get(&trial.grad_q, 0, 0, bad, 0)));
    assert_true(isnan(test_floats_get(&trial.grad_k, 0, 0, 0, 0)));
    assert_true(isnan(test_floats_get(&trial.grad_v, 0, 0, 0, 0)));
    test_release_fenced();
  }
}

static void gradients_repeat_bit_for_bit(void **state) {
  (void)state;
  test_rng_t rng = {6};
  glia_attention_t sizes = {1, 4, 200, 200, 8, 8, 1, .scale = 1, .dropout = 0.1, .causal = true};
  trial_t trial = make_trial(&rng, sizes, GLIA_F32);
  run_both(&trial, 3);
  const double *first = as_doubles(&trial.grad_k);
  for (int repeat = 0; repeat < 4; repeat++) {
    run_both(&trial, 3);
    assert_memory_equal(first, as_doubles(&trial.grad_k), sizeof(double) * 200 * 8);
  }
  test_release_fenced();
}

enum { SIDE = 128, HEAD = SIDE * SIDE, ALL = 4 * HEAD };

// Dropout's decisions, scaled to mean 0 and variance 1.
static void draw(double *deviations, double rate, uint64_t seed, uint64_t offset) {
  glia_attention_t like = {2, 2, SIDE, SIDE, .dropout = rate, .seed = seed, .offset = offset};
  const double *factors = dropout_factors(&like, 2);
  for (int i = 0; i < ALL; i++) {
    deviations[i] = ((factors[i] == 0) - rate) / sqrt(rate * (1 - rate));
  }
  test_release_fenced();
}

// `sum` has `count` terms that should be uncorrelated, with mean 0 and variance 1.
static void expect_noise(double sum, double count) {
  assert_true(fabs(sum) < 4.5 * sqrt(count));
}

static void dropout_is_fair_and_independent(void **state) {
  (void)state;
  static const double rates[] = {0.1, 0.5};
  static const int lags[] = {1, 2, 8, 32, SIDE, SIDE + 1, 2 * SIDE, HEAD, 2 * HEAD};
  static const uint64_t streams[][2] = {{1, 0}, {0, 1}, {0, 4}, {1ULL << 32, 0}, {0, 1ULL << 32}};
  static double x[ALL], other[ALL];
  for (int r = 0; r < GLIA_COUNT(rates); r++) {
    draw(x, rates[r], 0, 0);
    double sum = 0, rectangles = 0, pairs = 0;
    for (int i = 0; i < ALL; i++) sum += x[i];
    expect_noise(sum, ALL);
    for (int i = 0; i < GLIA_COUNT(lags); i++) {
      expect_noise(dot(x, x + lags[i], ALL - lags[i]), ALL - lags[i]);
    }
    // A hash that merely combined a query's word with a key's would tie a rectangle's corners.
    for (int i = 0; i + SIDE + 1 < ALL; i++) {
      rectangles += x[i] * x[i + 1] * x[i + SIDE] * x[i + SIDE + 1];
    }
    expect_noise(rectangles, ALL);
    // Or it would correlate some pairs of keys over all queries, which widens their spread.
    for (int j = 0; j < SIDE * SIDE; j++) {
      if (j / SIDE >= j % SIDE) continue;
      double together = 0;
      for (int i = 0; i < ALL; i += SIDE) together += x[i + j / SIDE] * x[i + j % SIDE];
      pairs += (together * together * SIDE / ALL - 1) / sqrt(2);
    }
    assert_true(fabs(pairs) < 0.05 * SIDE * SIDE / 2);
    for (int i = 0; i < GLIA_COUNT(streams); i++) {
      draw(other, rates[r], streams[i][0], streams[i][1]);
      expect_noise(dot(x, other, ALL), ALL);
    }
  }
}

// The same digest must come from every ISA, and from the path for few queries.
static void dropout_depends_on_position_alone(void **state) {
  (void)state;
  static const int64_t shapes[][2] = {{1, 72}, {72, 1}, {3, 24}};
  for (int i = 0; i < GLIA_COUNT(shapes); i++) {
    glia_attention_t like = {1,         shapes[i][0], shapes[i][1], 300, .dropout = 0.25,
                             .seed = 7, .offset = 12};
    const double *factors = dropout_factors(&like, 1 + i);
    uint64_t digest = 0;
    for (int j = 0; j < 72 * 300; j++) digest = digest * 31 + (factors[j] != 0);
    assert_int_equal(digest, 0x6f69c1b777bd6098U);
    test_release_fenced();
  }
}

// Each array is laid out twice: compactly, and with rows far apart in one sparse mapping.
static void offsets_may_pass_32_bits(void **state) {
  (void)state;
  enum { SIZE = 18 };
  const int64_t stride = (1LL << 28) + 3;
  size_t bytes = (size_t)(SIZE * stride) * sizeof(float);
  float *memory = test_map_sparse(bytes);
  test_rng_t rng = {8};
  trial_t near =
      make_trial(&rng, (glia_attention_t){1, 1, SIZE, SIZE, 9, 9, 1, .scale = 1}, GLIA_F32);
  add_mask(&near, &rng, MASK_DENSE);
  run_both(&near, 1);
  trial_t far = near;
  glia_attention_t *a = &far.attention;
  glia_operand_t *operands[] = {&a->q,   &a->k,      &a->v,      &a->mask,  &a->grad_out,
                                &a->out, &a->grad_q, &a->grad_k, &a->grad_v};
  const test_floats_t *arrays[] = {&near.q,      &near.k,        &near.v,
                                   &near.mask,   &near.grad_out, &near.out,
                                   &near.grad_q, &near.grad_k,   &near.grad_v};
  for (int pass = 0; pass < 2; pass++) {
    for (int64_t n = 0; n < GLIA_COUNT(arrays); n++) {
      *operands[n] = (glia_operand_t){memory + n * SIZE, GLIA_F32, {0, 0, stride, 1}};
      for (int64_t i = 0; i < SIZE * arrays[n]->shape[3]; i++) {
        float *place = memory + n * SIZE + i % SIZE * stride + i / SIZE;
        float value = test_floats_get(arrays[n], 0, 0, i % SIZE, i / SIZE);
        if (pass == 0) *place = operands[n] == &a->out || n > 5 ? NAN : value;
        assert_true(pass == 0 || *place == value);
      }
    }
    if (pass == 0) run_both(&far, 1);
  }
  munmap(memory, bytes);
  test_release_fenced();
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_cases_match_the_definition),
      cmocka_unit_test(long_and_deep_cases_match_the_definition),
      cmocka_unit_test(large_scores_are_stable),
      cmocka_unit_test(a_nan_reaches_the_queries_that_see_it),
      cmocka_unit_test(gradients_repeat_bit_for_bit),
      cmocka_unit_test(dropout_is_fair_and_independent),
      cmocka_unit_test(dropout_depends_on_position_alone),
      cmocka_unit_test(offsets_may_pass_32_bits),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
