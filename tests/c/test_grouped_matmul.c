// Grouped products against a plain loop, with ends that are in order and ends that are not.
#include "kernels/grouped_matmul.h"
#include "support/floats.h"

enum { GROUPS = 4 };

typedef struct trial {
  glia_grouped_matmul_t grouped;
  test_floats_t a, b, c;
  int64_t ends[GROUPS];
  void *workspace;
} trial_t;

static void work(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  glia_grouped_matmul_run(&trial->grouped, trial->workspace, worker);
}

// GROUPS for a place that no group has.
static int64_t owner(const trial_t *trial, int64_t place) {
  int64_t group = 0;
  while (group < GROUPS && trial->ends[group] <= place) group++;
  return group;
}

static float expected(const trial_t *trial, int64_t group, int64_t row, int64_t column) {
  glia_shared_dimension_t shared = trial->grouped.shared;
  if (shared != GLIA_SHARED_DEPTH) group = owner(trial, shared == GLIA_SHARED_ROWS ? row : column);
  float sum = 0;
  for (int64_t p = 0; p < trial->grouped.whole.k && group < GROUPS; p++) {
    if (shared == GLIA_SHARED_DEPTH && owner(trial, p) != group) continue;
    sum += test_floats_get(&trial->a, group, row, p, 0) *
           test_floats_get(&trial->b, group, p, column, 0);
  }
  return test_rounded(trial->c.operand.dtype, sum);
}

static void check(test_rng_t *rng, glia_shared_dimension_t shared, glia_dtype_t dtype,
                  int workers) {
  int64_t sizes[3];
  for (int d = 0; d < 3; d++) sizes[d] = test_integer(rng, 1, d == (int)shared ? 120 : 20);
  int64_t m = sizes[GLIA_SHARED_ROWS], n = sizes[GLIA_SHARED_COLUMNS], k = sizes[GLIA_SHARED_DEPTH];
  trial_t trial;
  trial.a = test_floats(rng, dtype, 3, (int64_t[]){GROUPS, m, k}, m % 2 ? "012" : "2_1");
  trial.b = test_floats(rng, dtype, 3, (int64_t[]){GROUPS, k, n}, n % 2 ? "0_2_1" : "12");
  trial.c = test_floats(rng, dtype, 3, (int64_t[]){GROUPS, m, n},
                        shared == GLIA_SHARED_DEPTH ? "0_1_2" : "1_2");
  test_floats_fill(&trial.a, rng, 4, 1);
  test_floats_fill(&trial.b, rng, 4, 1);
  for (int g = 0; g < GROUPS; g++) {
    int64_t wild = test_integer(rng, 0, 15);
    trial.ends[g] = test_integer(rng, -5, sizes[shared] * (g + 2) / GROUPS);
    if (wild < 2) trial.ends[g] = wild ? INT64_MAX : INT64_MIN;
  }
  trial.grouped = (glia_grouped_matmul_t){
      {GROUPS, m, n, k, trial.c.operand, trial.a.operand, .b = trial.b.operand},
      shared,
      {trial.ends, GLIA_I64, {1}}};
  trial.workspace = test_fenced(glia_grouped_matmul_workspace(workers));
  glia_team_run(workers, work, &trial);
  for (int64_t i = 0; i < GROUPS * m * n; i++) {
    int64_t group = i / n / m, row = i / n % m, column = i % n;
    assert_true(test_floats_get(&trial.c, group, row, column, 0) ==
                expected(&trial, group, row, column));
  }
  test_release_fenced();
}

static void any_ends_match_a_plain_loop(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int i = 0; i < 24; i++) {
    check(&rng, (glia_shared_dimension_t)(i % 3), i % 2 ? GLIA_F32 : GLIA_BF16, i % 4 ? 1 : 3);
  }
}

static glia_operand_t random_operand(test_rng_t *rng, bool may_turn) {
  int turned = may_turn && test_integer(rng, 0, 1);
  glia_operand_t operand = {.dtype = test_integer(rng, 0, 1) ? GLIA_F32 : GLIA_BF16};
  operand.stride[2 - turned] = 1;
  operand.stride[1 + turned] = 1 << 20;
  return operand;
}

static void no_product_outgrows_a_workers_share_of_the_workspace(void **state) {
  (void)state;
  test_rng_t rng = {2};
  for (int i = 0; i < 20000; i++) {
    int64_t sizes[3];
    for (int d = 0; d < 3; d++) sizes[d] = test_integer(&rng, 1, 1 << test_integer(&rng, 1, 17));
    glia_matmul_t product = {1, sizes[0], sizes[1], sizes[2], .c = random_operand(&rng, false)};
    product.a = random_operand(&rng, true);
    product.b = random_operand(&rng, true);
    assert_true(glia_matmul_workspace(&product, 1) <= glia_grouped_matmul_workspace(1));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_ends_match_a_plain_loop),
      cmocka_unit_test(no_product_outgrows_a_workers_share_of_the_workspace),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
