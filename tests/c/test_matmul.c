// Matrix products against a plain loop. The operands are small integers, so every sum is exact.
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/matmul.h"
#include "kernels/matmul_plan.h"
#include "support/floats.h"

typedef struct shape {
  int64_t batch, m, n, k;
} shape_t;

// Orders are test_floats'. `bias` is NULL for none, or "c".
typedef struct layout {
  const char *a, *b, *bias;
  glia_dtype_t a_type, b_type, bias_type, c_type;
  bool may_trade_accuracy;
} layout_t;

typedef struct trial {
  glia_matmul_t product;
  test_floats_t a, b, c;
  float *expected;
  atomic_int *visits;  // by the epilogue, per element
  atomic_int early;    // elements that the epilogue saw unfinished
  int workers;
  void *workspace;
} trial_t;

static void visit(void *context, const glia_matmul_block_t *block, int worker) {
  trial_t *trial = context;
  if (worker < 0 || worker >= trial->workers) trial->early++;
  for (int64_t i = block->rows.begin; i < block->rows.end; i++) {
    for (int64_t j = block->columns.begin; j < block->columns.end; j++) {
      int64_t index = (block->batch * trial->product.m + i) * trial->product.n + j;
      trial->visits[index]++;
      if (test_floats_get(&trial->c, block->batch, i, j, 0) != trial->expected[index]) {
        trial->early++;
      }
    }
  }
}

static void work(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  glia_matmul_run(&trial->product, trial->workspace, worker);
}

// The workspace is sized for `threads`, which may be more than the workers that come.
static void run(trial_t *trial, int workers, int threads) {
  int64_t bytes = glia_matmul_workspace(&trial->product, threads);
  trial->workspace = test_fenced(glia_round_up(bytes, GLIA_CACHE_LINE));
  trial->workers = workers;
  glia_team_run(workers, work, trial);
}

static void compute_expected(trial_t *trial, const test_floats_t *bias) {
  int64_t m = trial->product.m, n = trial->product.n, k = trial->product.k;
  float *b = test_fenced(k * n * (int64_t)sizeof(float)), *row = trial->expected;
  for (int64_t batch = 0; batch < trial->product.batch; batch++) {
    for (int64_t i = 0; i < k * n; i++) b[i] = test_floats_get(&trial->b, batch, i / n, i % n, 0);
    for (int64_t i = 0; i < m; i++, row += n) {
      for (int64_t j = 0; j < n; j++) row[j] = bias ? test_floats_get(bias, batch, i, j, 0) : 0;
      for (int64_t p = 0; p < k; p++) {
        float a = test_floats_get(&trial->a, batch, i, p, 0);
        for (int64_t j = 0; j < n; j++) row[j] += a * b[p * n + j];
      }
      for (int64_t j = 0; j < n; j++) row[j] = test_rounded(trial->c.operand.dtype, row[j]);
    }
  }
}

// Returns the plan that ran.
static glia_matmul_plan_t check(test_rng_t *rng, shape_t s, layout_t layout, int workers) {
  const int64_t c_shape[] = {s.batch, s.m, s.n};
  int64_t count = s.batch * s.m * s.n;
  trial_t trial = {.expected = test_fenced(count * (int64_t)sizeof(float)),
                   .visits = test_fenced(count * (int64_t)sizeof(atomic_int))};
  memset(trial.visits, 0, (size_t)count * sizeof(atomic_int));
  trial.a = test_floats(rng, layout.a_type, 3, (int64_t[]){s.batch, s.m, s.k}, layout.a);
  trial.b = test_floats(rng, layout.b_type, 3, (int64_t[]){s.batch, s.k, s.n}, layout.b);
  trial.c = test_floats(rng, layout.c_type, 3, c_shape, s.n == 1 ? "2_0_1" : "0_1_2");
  test_floats_fill(&trial.a, rng, 4, 1);
  test_floats_fill(&trial.b, rng, 4, 1);
  test_floats_t bias = {0};
  if (layout.bias) {
    bool is_c = strcmp(layout.bias, "c") == 0;
    bias = is_c ? trial.c : test_floats(rng, layout.bias_type, 3, c_shape, layout.bias);
    test_floats_fill(&bias, rng, 100, 1);
  }
  trial.product = (glia_matmul_t){
      s.batch,         s.m,          s.n,   s.k,    trial.c.operand,          trial.a.operand,
      trial.b.operand, bias.operand, visit, &trial, layout.may_trade_accuracy};
  compute_expected(&trial, layout.bias ? &bias : NULL);
  run(&trial, workers, workers + (int)test_integer(rng, 0, 3) / 3);
  for (int64_t i = 0; i < count; i++) {
    float got = test_floats_get(&trial.c, i / s.n / s.m, i / s.n % s.m, i % s.n, 0);
    if (got != trial.expected[i] || trial.visits[i] != 1) {
      fail_msg("%d of %d x %d x %d, a %s, b %s, %d workers: element %d is %g, not %g; %d visits",
               (int)s.batch, (int)s.m, (int)s.n, (int)s.k, layout.a, layout.b, workers, (int)i, got,
               trial.expected[i], trial.visits[i]);
    }
  }
  assert_int_equal(trial.early, 0);
  test_floats_check_gaps(&trial.c);
  test_release_fenced();
  return glia_matmul_plan(&trial.product, workers);
}

static glia_dtype_t random_type(test_rng_t *rng) {
  static const glia_dtype_t types[] = {GLIA_F32, GLIA_F32, GLIA_BF16, GLIA_F16};
  return types[test_integer(rng, 0, GLIA_COUNT(types) - 1)];
}

static layout_t random_layout(test_rng_t *rng) {
  static const char *const inputs[] = {"012", "021", "0_1_2", "0_2_1", "102", "201",
                                       "12",  "21",  "012_",  "01",    "02",  ""};
  static const char *const biases[] = {NULL, NULL, "c", "c", "2", "1", "", "0_1_2", "021"};
  layout_t layout = {0};
  layout.a = inputs[test_integer(rng, 0, GLIA_COUNT(inputs) - 1)];
  layout.b = inputs[test_integer(rng, 0, GLIA_COUNT(inputs) - 1)];
  layout.bias = biases[test_integer(rng, 0, GLIA_COUNT(biases) - 1)];
  layout.a_type = random_type(rng);
  layout.b_type = random_type(rng);
  layout.bias_type = random_type(rng);
  layout.c_type = random_type(rng);
  return layout;
}

static void every_edge_of_a_tile_is_exact(void **state) {
  (void)state;
  test_rng_t rng = {1};
  int64_t lanes = glia_gemm_kernels()->lanes, panel = glia_gemm_kernels()->panel;
  for (int64_t m = 1; m <= 2 * glia_gemm_kernels()->tiles->rows + 3; m++) {
    for (int64_t edge = lanes; edge <= panel + lanes; edge += lanes) {
      for (int64_t n = edge - 1; n <= edge + 1; n++) {
        check(&rng, (shape_t){1, m, n, test_integer(&rng, 1, 40)}, random_layout(&rng), 1);
      }
    }
  }
}

static void random_products_are_exact(void **state) {
  (void)state;
  static const int64_t limits[] = {1, 3, 9, 20, 70, 130};
  test_rng_t rng = {2};
  for (int trial = 0; trial < 300; trial++) {
    int64_t sizes[3];
    for (int i = 0; i < 3; i++) {
      sizes[i] = test_integer(&rng, 1, limits[test_integer(&rng, 0, GLIA_COUNT(limits) - 1)]);
    }
    shape_t shape = {test_integer(&rng, 1, 3), sizes[0], sizes[1], sizes[2]};
    check(&rng, shape, random_layout(&rng), 1 + trial % 3);
  }
}

static void every_kind_of_plan_is_exact(void **state) {
  (void)state;
  static const shape_t shapes[] = {
      {1, 51, 290, 530}, {1, 290, 50, 530}, {1, 1, 8300, 19},  {1, 8300, 1, 70},   {1, 7, 13, 8300},
      {1, 16, 15, 5000}, {2, 1, 1, 40000},  {1, 20, 1100, 16}, {1, 300, 16, 1100}, {200, 3, 5, 4},
  };
  test_rng_t rng = {3};
  int flipped = 0, thin = 0, split = 0, accesses[3] = {0};
  for (int i = 0; i < GLIA_COUNT(shapes); i++) {
    for (int orders = 0; orders < 4; orders++) {
      layout_t layout = random_layout(&rng);
      layout.a = orders & 1 ? "0_1_2" : "0_2_1";
      layout.b = orders & 2 ? "0_1_2" : "0_2_1";
      glia_matmul_plan_t plan = check(&rng, shapes[i], layout, 1 + (i + orders) % 3);
      flipped += plan.flipped;
      thin += plan.thin;
      split += plan.depth.parts > 1;
      accesses[plan.access]++;
    }
  }
  assert_true(flipped && thin && split && accesses[0] && accesses[1] && accesses[2]);
}

static void shared_blocks_are_exact(void **state) {
  (void)state;
  static const shape_t shapes[] = {
      {1, 413, 130, 1100}, {2, 601, 70, 400}, {1, 330, 1030, 40}, {1, 40, 700, 1100}};
  test_rng_t rng = {8};
  int shared = 0;
  for (int i = 0; i < 2 * GLIA_COUNT(shapes); i++) {
    layout_t layout = random_layout(&rng);
    layout.a = i & 1 ? "0_1_2" : "0_2_1";
    layout.b = test_integer(&rng, 0, 1) ? "0_1_2" : "0_2_1";
    shared += check(&rng, shapes[i / 2], layout, 2 + i % 3 / 2).shared;
  }
  assert_true(shared >= 6);
}

// On an ISA that multiplies pairs: every way to pack them, with odd depths, strides and addresses.
static void bfloat16_products_are_exact(void **state) {
  (void)state;
  static const shape_t shapes[] = {{2, 9, 17, 2},     {1, 13, 70, 34},     {2, 20, 81, 65},
                                   {1, 51, 290, 531}, {1, 413, 130, 1101}, {1, 330, 1030, 40},
                                   {1, 16, 15, 5001}, {1, 40, 300, 2049}};
  test_rng_t rng = {9};
  int paired = 0, shared = 0, split = 0;
  for (int i = 0; i < 4 * GLIA_COUNT(shapes); i++) {
    layout_t layout = random_layout(&rng);
    layout.a = i & 1 ? "0_1_2" : "0_2_1";
    layout.b = i & 2 ? "0_1_2" : "0_2_1";
    layout.a_type = layout.b_type = GLIA_BF16;
    glia_matmul_plan_t plan = check(&rng, shapes[i / 4], layout, 1 + i % 3);
    paired += plan.tile->input == GLIA_BF16;
    shared += plan.shared;
    split += plan.depth.parts > 1;
  }
  assert_true(shared && split);
  assert_int_equal(paired, glia_isa_multiplies_pairs() ? 4 * GLIA_COUNT(shapes) : 0);
}

static void fixed_point_products_are_exact(void **state) {
  (void)state;
  static const shape_t shapes[] = {
      {2, 128, 129, 131}, {1, 413, 130, 530}, {1, 133, 1041, 140}, {1, 131, 143, 2049}};
  test_rng_t rng = {10};
  int fixed = 0, shared = 0, split = 0;
  for (int i = 0; i < 3 * GLIA_COUNT(shapes); i++) {
    layout_t layout = random_layout(&rng);
    layout.may_trade_accuracy = true;
    layout.a_type = i % 2 ? GLIA_F32 : GLIA_F16;
    glia_matmul_plan_t plan = check(&rng, shapes[i / 3], layout, 1 + i % 3 * (i % 3));
    fixed += plan.tile->is_fixed_point;
    shared += plan.shared;
    split += plan.depth.parts > 1;
  }
  bool runs = glia_isa_multiplies_integer_pairs();
  assert_int_equal(fixed, runs ? 3 * GLIA_COUNT(shapes) : 0);
  assert_true(!runs || (shared && split));
}

// A matrix times its transpose has the largest sums that its rows' norms allow.
static void fixed_point_sums_do_not_overflow(void **state) {
  (void)state;
  enum { SIZE = 128, DEPTH = 256 };
  test_rng_t rng = {11};
  trial_t trial = {.a = test_floats(&rng, GLIA_F32, 3, (int64_t[]){1, SIZE, DEPTH}, "12"),
                   .c = test_floats(&rng, GLIA_F32, 3, (int64_t[]){1, SIZE, SIZE}, "12")};
  float norms[SIZE];
  for (int64_t i = 0; i < SIZE; i++) {
    int64_t count = i < SIZE / 2 ? i + 8 : DEPTH;
    float value = (float)test_integer(&rng, -(1 << 20), 1 << 20);
    for (int64_t p = 0; p < DEPTH; p++)
      test_floats_set(&trial.a, 0, i, p, 0, p < count ? value : 0);
    norms[i] = value * value * (float)count;
  }
  glia_operand_t a = trial.a.operand, b = {a.data, GLIA_F32, {0, 1, a.stride[1]}};
  trial.product =
      (glia_matmul_t){1, SIZE, SIZE, DEPTH, trial.c.operand, a, b, .may_trade_accuracy = true};
  run(&trial, 1, 1);
  for (int64_t i = 0; i < SIZE; i++) {
    assert_true(fabsf(test_floats_get(&trial.c, 0, i, i, 0) / norms[i] - 1) < 0x1p-10F);
  }
  test_release_fenced();
}

static void many_workers_share_a_product(void **state) {
  (void)state;
  test_rng_t rng = {4};
  glia_matmul_plan_t plan = check(&rng, (shape_t){1, 200, 260, 100}, random_layout(&rng), 11);
  assert_true(plan.rows.parts * plan.columns.parts >= 8);
  plan = check(&rng, (shape_t){1, 12, 12, 20000}, random_layout(&rng), 11);
  assert_true(plan.depth.parts >= 8);
  plan = check(&rng, (shape_t){1, 512, 500, 70}, random_layout(&rng), 64);
  assert_in_range(plan.rows.parts * plan.columns.parts, 56, 64);
}

// Padding lanes multiply zeros, which must not turn an infinity into a neighbour's NaN.
static void infinities_and_nans_reach_only_their_own_results(void **state) {
  (void)state;
  test_rng_t rng = {5};
  for (int variant = 0; variant < 32; variant++) {
    int64_t m = variant & 4 ? 3 : 13, n = 21, k = variant & 8 ? 75 : 76;
    trial_t trial = {0};
    glia_dtype_t a_type = variant & 16 ? GLIA_BF16 : GLIA_F32;
    trial.a = test_floats(&rng, a_type, 3, (int64_t[]){1, m, k}, variant & 1 ? "12" : "21");
    trial.b = test_floats(&rng, GLIA_BF16, 3, (int64_t[]){1, k, n}, variant & 2 ? "12" : "21");
    trial.c = test_floats(&rng, GLIA_F32, 3, (int64_t[]){1, m, n}, "12");
    for (int64_t p = 0; p < k; p++) {
      for (int64_t i = 0; i < m; i++) test_floats_set(&trial.a, 0, i, p, 0, 1);
      for (int64_t j = 0; j < n; j++) test_floats_set(&trial.b, 0, p, j, 0, 1);
    }
    test_floats_set(&trial.a, 0, 1, k - 1, 0, INFINITY);
    test_floats_set(&trial.b, 0, k - 1, n - 1, 0, NAN);
    trial.product =
        (glia_matmul_t){1, m, n, k, trial.c.operand, trial.a.operand, .b = trial.b.operand};
    run(&trial, 1, 1);
    for (int64_t i = 0; i < m * n; i++) {
      float got = test_floats_get(&trial.c, 0, i / n, i % n, 0);
      assert_true(i % n == n - 1 ? isnan(got) : got == (i / n == 1 ? INFINITY : (float)k));
    }
    test_release_fenced();
  }
}

static void offsets_may_pass_32_bits(void **state) {
  (void)state;
  enum { SIZE = 18 };
  const int64_t stride = (1LL << 28) + 3;
  size_t bytes = (size_t)(SIZE * stride) * sizeof(float);
  float *memory = test_map_sparse(bytes);
  test_rng_t rng = {6};
  for (int variant = 0; variant < 8; variant++) {
    int64_t m = variant & 4 ? 2 : SIZE;
    glia_operand_t rows = {memory, GLIA_F32, {0, stride, 1}};
    glia_operand_t columns = {memory, GLIA_F32, {0, 1, stride}};
    trial_t trial = {.a = {variant & 1 ? rows : columns, 3, {1, m, SIZE, 1}, 0},
                     .b = {variant & 2 ? rows : columns, 3, {1, SIZE, SIZE, 1}, 0},
                     .c = {rows, 3, {1, m, SIZE, 1}, 0},
                     .expected = test_fenced(m * SIZE * (int64_t)sizeof(float))};
    trial.b.operand.data = memory + 100;
    trial.c.operand.data = memory + 200;
    test_floats_fill(&trial.a, &rng, 4, 1);
    test_floats_fill(&trial.b, &rng, 4, 1);
    trial.product =
        (glia_matmul_t){1, m, SIZE, SIZE, trial.c.operand, trial.a.operand, .b = trial.b.operand};
    compute_expected(&trial, NULL);
    run(&trial, 2, 2);
    for (int64_t i = 0; i < m * SIZE; i++) {
      assert_true(test_floats_get(&trial.c, 0, i / SIZE, i % SIZE, 0) == trial.expected[i]);
    }
    test_release_fenced();
  }
  munmap(memory, bytes);
}

static void workspace_is_bounded_and_holds_any_smaller_team(void **state) {
  (void)state;
  enum { THREADS = 16 };
  test_rng_t rng = {7};
  for (int trial = 0; trial < 300; trial++) {
    int64_t sizes[3];
    for (int i = 0; i < 3; i++) sizes[i] = test_integer(&rng, 1, 1LL << test_integer(&rng, 0, 20));
    glia_matmul_t product = {.batch = 1 + trial % 3,
                             .m = sizes[0],
                             .n = sizes[1],
                             .k = sizes[2],
                             .may_trade_accuracy = trial % 2};
    glia_operand_t *operands[] = {&product.a, &product.b, &product.c};
    for (int i = 0; i < 3; i++) {
      *operands[i] = (glia_operand_t){NULL, random_type(&rng), {0, 1 << 20, 1 << 20}};
      operands[i]->stride[i == 2 ? 2 : test_integer(&rng, 1, 2)] = 1;
    }
    int64_t bytes = glia_matmul_workspace(&product, THREADS);
    assert_true(bytes <= (THREADS * 5 + 8) << 20);
    glia_matmul_plan_t plan = glia_matmul_plan(&product, 1 + trial % THREADS);
    int64_t floats = (1 + trial % THREADS) * glia_matmul_worker_floats(&plan);
    if (plan.depth.parts > 1) {
      floats += plan.depth.parts * product.batch * plan.m * glia_scratch_stride(plan.n);
    }
    assert_true(floats * (int64_t)sizeof(float) <= bytes);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_edge_of_a_tile_is_exact),
      cmocka_unit_test(random_products_are_exact),
      cmocka_unit_test(every_kind_of_plan_is_exact),
      cmocka_unit_test(shared_blocks_are_exact),
      cmocka_unit_test(bfloat16_products_are_exact),
      cmocka_unit_test(fixed_point_products_are_exact),
      cmocka_unit_test(fixed_point_sums_do_not_overflow),
      cmocka_unit_test(many_workers_share_a_product),
      cmocka_unit_test(infinities_and_nans_reach_only_their_own_results),
      cmocka_unit_test(offsets_may_pass_32_bits),
      cmocka_unit_test(workspace_is_bounded_and_holds_any_smaller_team),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
