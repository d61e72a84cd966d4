// What the keeper keeps, for how long, and how it gives way. test_kept_activations.py has the
// values.
#include <stdlib.h>
#include <string.h>

#include "keeper/keeper.h"
#include "runtime/storage.h"
#include "support/contexts.h"
#include "support/testing.h"

enum { WIDTH = 208, LAYERS = 3, PRODUCT_BYTES = 4 * WIDTH * WIDTH, PLENTY = 1 << 30 };

static glia_context_t *context;
static glia_keeper_t keeper;
static glia_phase_t phase;
static int64_t free_ram;

static glia_phase_t get_phase(void) {
  return phase;
}

static int64_t get_free_ram(void) {
  return free_ram;
}

static int set_up(void **state) {
  (void)state;
  context = test_context_create();
  if (!context) return -1;
  keeper = (glia_keeper_t){.phase = get_phase};
  glia_keeper_attach(&keeper, &context->executor, &context->queue.waiting);
  keeper.free_ram = get_free_ram;
  free_ram = PLENTY;
  return glia_keeper_configure(&keeper) == GLIA_OK ? 0 : -1;
}

static int tear_down(void **state) {
  (void)state;
  glia_store_clear(&keeper.store);
  int64_t left = context->trace.counters.host_bytes_spare;
  test_context_destroy(context);
  return left == 0 ? 0 : -1;
}

static int64_t copies(void) {
  return context->trace.counters.host_bytes_spare / PRODUCT_BYTES;
}

// Computes relu(x @ x) for a matrix full of `value`, and checks it unless memory ran out.
static void square(glia_phase_t when, int value) {
  phase = when;
  glia_view_t x, product = GLIA_NO_VIEW, y = GLIA_NO_VIEW;
  glia_status_t status = test_context_matrix(context, WIDTH, (float)value, &x);
  if (status == GLIA_OK) status = CALL_ON(context, &test_mm, &product, TENSOR(&x), TENSOR(&x));
  if (status == GLIA_OK) status = CALL_ON(context, &test_relu, &y, TENSOR(&product));
  test_context_free(context, &product);
  glia_view_t last = y;
  last.offset = WIDTH * WIDTH - 1;
  float result = 0;
  if (status == GLIA_OK) status = test_context_read(context, &last, &result);
  assert_true(status == GLIA_OK ? result == (float)(WIDTH * value * value)
                                : status == GLIA_OUT_OF_MEMORY);
  test_context_free(context, &y);
  test_context_free(context, &x);
}

static void forward(int batch) {
  for (int l = 1; l <= LAYERS; l++) square(GLIA_PHASE_REPEATABLE, LAYERS * batch + l);
}

// Returns how many results it reused.
static int64_t backward(int batch) {
  int64_t before = context->trace.counters.results_reused;
  for (int l = LAYERS; l >= 1; l--) square(GLIA_PHASE_BACKWARD, LAYERS * batch + l);
  return context->trace.counters.results_reused - before;
}

static int64_t step(int batch) {
  forward(batch);
  return backward(batch);
}

static void copies_last_from_one_pass_to_the_other(void **state) {
  (void)state;
  forward(0);
  assert_int_equal(copies(), 0);
  assert_int_equal(backward(0), 0);
  forward(1);
  assert_int_equal(copies(), LAYERS);
  assert_int_equal(backward(1), LAYERS);
  assert_int_equal(copies(), 0);
}

static void a_pipeline_keeps_each_batch_in_flight(void **state) {
  (void)state;
  forward(0);
  forward(1);
  for (int batch = 0; batch < 5; batch++) {
    assert_int_equal(backward(batch), batch < 2 ? 0 : LAYERS);
    forward(batch + 2);
  }
}

static void copies_that_nobody_comes_for_are_given_up(void **state) {
  (void)state;
  step(0);
  forward(1);
  forward(2);
  assert_int_equal(copies(), 0);
  assert_int_equal(step(3), 0);
  assert_int_equal(step(4), LAYERS);
}

// Leaves `bytes` beyond what the script needs at its peak.
static void leave_spare(int64_t bytes) {
  free_ram = bytes + context->memory.host.peak_needed - context->trace.counters.host_bytes_kept;
  keeper.budget_expires = 0;
}

static void copies_take_half_of_what_is_spare(void **state) {
  (void)state;
  step(0);
  step(1);
  forward(2);
  leave_spare(5 * PRODUCT_BYTES);
  square(GLIA_PHASE_PLAIN, 1);
  assert_int_equal(copies(), 2);
  free_ram = PLENTY;
  assert_int_equal(backward(2), 2);
}

static void ranks_share_that_half(void **state) {
  (void)state;
  setenv("LOCAL_WORLD_SIZE", "4", 1);
  glia_status_t status = glia_keeper_configure(&keeper);
  unsetenv("LOCAL_WORLD_SIZE");
  assert_ok(status);
  step(0);
  step(1);
  forward(2);
  // There is room for 9 copies, and the other three ranks have one each.
  leave_spare((9 - 3) * PRODUCT_BYTES);
  square(GLIA_PHASE_PLAIN, 1);
  assert_int_equal(copies(), 1);
}

static void the_pages_of_used_copies_give_way(void **state) {
  (void)state;
  step(0);
  step(1);
  assert_int_equal(copies(), 0);
  int64_t mapped = context->trace.counters.host_bytes_kept;
  keeper.budget_expires = 0;
  square(GLIA_PHASE_PLAIN, 1);
  assert_int_equal(context->trace.counters.host_bytes_kept, mapped);
  leave_spare(0);
  square(GLIA_PHASE_PLAIN, 1);
  assert_true(context->trace.counters.host_bytes_kept < mapped);
}

static void copies_give_way_to_other_programs_and_return(void **state) {
  (void)state;
  step(0);
  forward(1);
  int64_t mapped = context->trace.counters.host_bytes_kept;
  leave_spare(0);
  square(GLIA_PHASE_PLAIN, 1);
  assert_int_equal(copies(), 0);
  assert_true(context->trace.counters.host_bytes_kept < mapped);
  assert_int_equal(backward(1), 0);
  leave_spare(PLENTY);
  assert_int_equal(step(2), LAYERS);
}

static void copies_give_way_to_a_tensor(void **state) {
  (void)state;
  step(0);
  forward(1);
  glia_alloc_fail_after(0);
  void *memory = glia_host_take(&context->memory.host, 100);
  assert_non_null(memory);
  assert_int_equal(copies(), 0);
  glia_host_give(&context->memory.host, memory, 100);
  assert_int_equal(backward(1), 0);
}

static void a_failed_allocation_changes_no_value(void **state) {
  (void)state;
  square(GLIA_PHASE_PLAIN, 1);  // compiles the program
  for (int successes = 0; successes < 6; successes++) {
    assert_ok(glia_keeper_configure(&keeper));
    glia_alloc_fail_after(successes);
    for (int i = 0; i < 4; i++) square(i % 2 ? GLIA_PHASE_BACKWARD : GLIA_PHASE_REPEATABLE, 2);
    glia_alloc_fail_after(-1);
  }
}

static void the_store_stays_small(void **state) {
  (void)state;
  for (uint64_t i = 0; i < 3000; i++) {
    assert_non_null(glia_store_note(&keeper.store, 1, i));
    assert_non_null(glia_store_note(&keeper.store, 2 + i, i));
  }
  assert_in_range(glia_store_find(&keeper.store, 1)->notes.count, 1024, 2048);
  assert_null(glia_store_find(&keeper.store, 2));
}

// For a view with gaps, ragged spans and a repeated dimension.
static void the_digest_covers_every_byte_of_a_view_and_no_other(void **state) {
  (void)state;
  enum { ROWS = 3, COLUMNS = 1031, STRIDE = 1040, OFFSET = 5, BYTES = 2 * ROWS * STRIDE };
  char *memory = malloc(BYTES);
  assert_non_null(memory);
  test_rng_t rng = {1};
  for (int i = 0; i < BYTES; i++) memory[i] = (char)test_bits(&rng);
  glia_view_t view = {0, GLIA_BF16, 3, OFFSET, {COLUMNS, 7, ROWS}, {1, 0, STRIDE}};
  glia_instruction_t instruction = {GLIA_OP_MATMUL, .view_count = 1, .views = &view};
  glia_job_t job = {.task = &(glia_task_t){.instruction = &instruction}, .memory = &memory};
  glia_heavy_t work = {.job = &job, .input_count = 1, .inputs = {glia_spans_of(&job, &view)}};
  glia_digest_t digest = glia_digest(&work);
  for (int i = 0; i < BYTES; i++) {
    int column = i / 2 % STRIDE - OFFSET;
    memory[i] ^= 1;
    assert_int_equal(glia_digest(&work) != digest, column >= 0 && column < COLUMNS);
    memory[i] ^= 1;
  }
  char row[2 * STRIDE];
  memcpy(row, memory, sizeof row);
  memcpy(memory, memory + sizeof row, sizeof row);
  memcpy(memory + sizeof row, row, sizeof row);
  assert_true(glia_digest(&work) != digest);
  free(memory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  setenv("GLIA_THREADS", "3", 1);
  const struct CMUnitTest tests[] = {
      TEST(copies_last_from_one_pass_to_the_other),
      TEST(a_pipeline_keeps_each_batch_in_flight),
      TEST(copies_that_nobody_comes_for_are_given_up),
      TEST(copies_take_half_of_what_is_spare),
      TEST(ranks_share_that_half),
      TEST(the_pages_of_used_copies_give_way),
      TEST(copies_give_way_to_other_programs_and_return),
      TEST(copies_give_way_to_a_tensor),
      TEST(a_failed_allocation_changes_no_value),
      TEST(the_store_stays_small),
      cmocka_unit_test(the_digest_covers_every_byte_of_a_view_and_no_other),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
