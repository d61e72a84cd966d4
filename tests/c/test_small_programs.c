// Small programs: their products in pieces, and the account that decides who runs those.
#include "kernels/product_pieces.h"
#include "runtime/storage.h"
#include "support/contexts.h"
#include "support/floats.h"

// ---- Pieces ----

typedef struct trial {
  test_floats_t a, b, bias, c, finished;
  int piece;
} trial_t;

// Copies the block, so that one given too early, twice or at the wrong place shows.
static void finish_block(void *context, const glia_matmul_block_t *block, int worker) {
  const trial_t *trial = context;
  assert_int_equal(worker, trial->piece);
  for (int64_t i = block->rows.begin; i < block->rows.end; i++) {
    for (int64_t j = block->columns.begin; j < block->columns.end; j++) {
      float sum = test_floats_get(&trial->finished, block->batch, i, j, 0) +
                  test_floats_get(&trial->c, block->batch, i, j, 0);
      test_floats_set(&trial->finished, block->batch, i, j, 0, sum);
    }
  }
}

static void check_pieces(test_rng_t *rng, glia_dtype_t dtype, int pieces) {
  int64_t batch = test_integer(rng, 0, 2) ? 1 : test_integer(rng, 2, 9), most = 140 / batch;
  int64_t m = test_integer(rng, 1, most), n = test_integer(rng, 1, most);
  int64_t k = test_integer(rng, 1, most);
  const int64_t shape[] = {batch, m, n};
  trial_t trial;
  trial.a = test_floats(rng, dtype, 3, (int64_t[]){batch, m, k}, m % 2 ? "012" : "2_1");
  trial.b = test_floats(rng, dtype, 3, (int64_t[]){batch, k, n}, n % 2 ? "0_2_1" : "12");
  trial.bias = test_floats(rng, dtype, 3, shape, k % 2 ? "0_1_2" : "2");
  trial.c = test_floats(rng, dtype, 3, shape, "0_1_2");
  trial.finished = test_floats(rng, GLIA_F32, 3, shape, "012");
  test_floats_fill(&trial.a, rng, 4, 1);
  test_floats_fill(&trial.b, rng, 4, 1);
  test_floats_fill(&trial.bias, rng, 4, 1);
  test_floats_fill(&trial.finished, rng, 0, 1);
  glia_matmul_t product = {batch,
                           m,
                           n,
                           k,
                           trial.c.operand,
                           trial.a.operand,
                           trial.b.operand,
                           .epilogue = finish_block,
                           .epilogue_context = &trial};
  if (k % 3) product.bias = trial.bias.operand;
  void *workspace = test_fenced(glia_product_pieces_workspace(&product, pieces));
  for (trial.piece = pieces - 1; trial.piece >= 0; trial.piece--) {
    glia_product_piece_run(&product, workspace,
                           &(glia_worker_t){.index = trial.piece, .count = pieces});
  }
  for (int64_t at = 0; at < batch * m * n; at++) {
    int64_t g = at / n / m, i = at / n % m, j = at % n;
    float sum = product.bias.data ? test_floats_get(&trial.bias, g, i, j, 0) : 0;
    for (int64_t p = 0; p < k; p++)
      sum += test_floats_get(&trial.a, g, i, p, 0) * test_floats_get(&trial.b, g, p, j, 0);
    assert_true(test_floats_get(&trial.finished, g, i, j, 0) == test_rounded(dtype, sum));
  }
  test_floats_check_gaps(&trial.c);
  test_release_fenced();
}

static void pieces_make_the_product_and_finish_each_element_once(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int i = 0; i < 48; i++) check_pieces(&rng, i % 2 ? GLIA_F32 : GLIA_BF16, 2 << i % 3);
}

// ---- The account ----

static void savings_outlast_a_stray_delay_but_not_a_busy_machine(void **state) {
  (void)state;
  const int64_t slice = 4000000, now = 1000;
  glia_team_account_t account = {0};
  for (int run = 0; run < 100000; run++) glia_team_account_add(&account, 80000, now);
  glia_team_account_add(&account, -slice, now);
  assert_true(glia_team_account_is_open(&account, now));
  for (int run = 0; run < 2; run++) glia_team_account_add(&account, -slice, now);
  assert_false(glia_team_account_is_open(&account, now));
}

static void a_team_that_always_loses_costs_a_fiftieth_at_most(void **state) {
  (void)state;
  for (int64_t loss = 1000; loss <= 10000000; loss *= 10) {
    glia_team_account_t account = {0};
    int64_t now = 0, lost = 0, tries = 0;
    for (; now < 20000000000; now += 500000) {
      if (!glia_team_account_is_open(&account, now)) continue;
      now += loss;
      lost += loss;
      tries++;
      glia_team_account_add(&account, -loss, now);
    }
    assert_true(lost < now / 50);
    assert_true(tries > 10);
  }
}

static void a_stopped_process_soon_has_its_team_again(void **state) {
  (void)state;
  const int64_t day = 86400000000000;
  glia_team_account_t account = {0};
  glia_team_account_add(&account, -day, day);
  assert_true(glia_team_account_is_open(&account, day + GLIA_TEAM_LONGEST_REST));
}

// ---- Runs ----

enum { WIDTH = 150 };

typedef struct watcher {
  glia_observer_t observer;
  int pieces;
} watcher_t;

static void note_pieces(glia_observer_t *observer, glia_event_t event, const void *subject) {
  (void)event;
  ((watcher_t *)observer)->pieces = ((const glia_run_t *)subject)->executable->pieces;
}

// Of a matrix whose sums all round.
static const float *relu_of_square(glia_context_t *context) {
  glia_view_t x, square, y;
  void *memory;
  float first;
  assert_ok(test_context_matrix(context, WIDTH, 0, &x));
  assert_ok(glia_storage_map(context, x.buffer, GLIA_ACCESS_REPLACE, &memory));
  test_rng_t rng = {2};
  for (int i = 0; i < WIDTH * WIDTH; i++) ((float *)memory)[i] = (float)test_real(&rng, 0.1, 1);
  assert_ok(CALL_ON(context, &test_mm, &square, TENSOR(&x), TENSOR(&x)));
  assert_ok(CALL_ON(context, &test_relu, &y, TENSOR(&square)));
  test_context_free(context, &square);
  assert_ok(test_context_read(context, &y, &first));
  assert_true(first > 1);
  assert_ok(glia_storage_map(context, y.buffer, GLIA_ACCESS_READ, &memory));
  return memory;
}

static void the_leader_alone_gets_the_teams_bits(void **state) {
  (void)state;
  for (int threads = 2; threads <= 5; threads++) {
    glia_context_t *context = test_context_create();
    glia_config_t config = context->config;
    config.threads = threads;
    glia_context_configure(context, &config);
    watcher_t watcher = {{.notify = note_pieces, .events = GLIA_EVENT_BIT(RUN_BEGINS)}, 0};
    glia_trace_add_observer(&context->trace, &watcher.observer);
    glia_team_account_t *account = &context->executor.team_account;

    const float *shared = relu_of_square(context);
    assert_int_equal(watcher.pieces, threads < 4 ? 2 : 4);
    assert_true(account->credit > 0 || account->rests_until > 0);

    *account = (glia_team_account_t){.rests_until = INT64_MAX};
    const float *alone = relu_of_square(context);
    assert_true(account->credit == 0 && account->rests_until == INT64_MAX);
    assert_memory_equal(alone, shared, sizeof(float) * WIDTH * WIDTH);
    test_context_destroy(context);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(pieces_make_the_product_and_finish_each_element_once),
      cmocka_unit_test(savings_outlast_a_stray_delay_but_not_a_busy_machine),
      cmocka_unit_test(a_team_that_always_loses_costs_a_fiftieth_at_most),
      cmocka_unit_test(a_stopped_process_soon_has_its_team_again),
      cmocka_unit_test(the_leader_alone_gets_the_teams_bits)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
