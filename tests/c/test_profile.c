// The timeline of kernels: correlations, limits, and other threads at work meanwhile. Also the
// history of memory, and the counts for each operator.
#include <pthread.h>
#include <stdlib.h>

#include "api/private.h"
#include "api/profile.h"
#include "api/tallies.h"
#include "api/trace.h"
#include "base/alloc.h"
#include "support/public.h"
#include "support/testing.h"

static void do_work(const char *name) {
  glia_traced_span_t span = {.kind = GLIA_SPAN_HOST_KERNEL, .name = name};
  glia_report_span_begins(&span);
  glia_report_span_ends(&span);
}

static void kernels_get_the_correlations_of_this_run_not_of_the_one_that_compiled(void **state) {
  (void)state;
  for (uint64_t base = 10; base <= 20; base += 10) {
    glia_tensor_t x, t[4];
    assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(8, 8), &x));  // before the timeline
    glia_profile_start(100);
    glia_profile_correlate(base);
    assert_ok(OP("mm", &t[0], 1, T(x), T(x)));
    glia_profile_correlate(base + 1);
    assert_ok(OP("_softmax", &t[1], 1, T(t[0]), I(1), I(0)));
    glia_profile_correlate(base + 2);
    assert_ok(OP("exp", &t[2], 1, T(t[1])));
    glia_profile_correlate(base + 3);
    assert_ok(OP("sin", &t[3], 1, T(t[2])));
    assert_ok(glia_synchronize());
    do_work("a\"\\\033\xff");
    glia_timeline_t timeline = glia_profile_stop();

    const uint64_t correlations[] = {base, base + 1, base + 3, base + 3};
    assert_int_equal(timeline.count, GLIA_COUNT(correlations));
    for (int i = 0; i < timeline.count; i++) {
      assert_int_equal(timeline.events[i].correlation, correlations[i]);
      assert_true(i == 0 || timeline.events[i - 1].end <= timeline.events[i].start);
    }
    assert_string_equal(timeline.events[2].origin, "sin");
    assert_string_equal(timeline.events[3].label, "host a????");
    glia_timeline_release(&timeline);
    assert_false(glia_profile_is_on());
  }
}

static void a_product_keeps_its_correlation_when_an_embeddings_gradient_joins_it(void **state) {
  (void)state;
  glia_tensor_t x, words, product, scattered, sum;
  assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(8, 8), &x));
  assert_ok(OP("arange", &words, 1, I(8)));
  assert_ok(glia_synchronize());
  glia_profile_start(100);
  glia_profile_correlate(1);
  assert_ok(OP("mm", &product, 1, T(x), T(x)));
  glia_profile_correlate(2);
  assert_ok(OP("embedding_dense_backward", &scattered, 1, T(x), T(words), I(8), I(-1), I(0)));
  assert_ok(OP("add.Tensor", &sum, 1, T(product), T(scattered)));
  assert_ok(glia_tensor_free(product));
  assert_ok(glia_tensor_free(scattered));
  assert_ok(glia_synchronize());
  glia_timeline_t timeline = glia_profile_stop();
  assert_string_equal(timeline.events[0].label, "matmul 1x8x8x8 nn");
  assert_int_equal(timeline.events[0].correlation, 1);
  assert_string_equal(timeline.events[timeline.count - 1].label, "scatter");
  glia_timeline_release(&timeline);
}

static void what_does_not_fit_is_counted(void **state) {
  (void)state;
  glia_profile_start(2);
  glia_alloc_fail_after(0);
  for (int i = 0; i < 5; i++) do_work("");
  glia_timeline_t timeline = glia_profile_stop();
  assert_true(timeline.count == 2 && timeline.dropped == 3);
  glia_timeline_release(&timeline);
}

static void *train(void *status) {
  float loss;
  glia_profile_correlate(7);
  for (int i = 0; i < 10 && *(glia_status_t *)status == GLIA_OK; i++) {
    *(glia_status_t *)status = test_train(24, i % 2, &loss);
    do_work("");
  }
  return NULL;
}

static void profiles_start_and_stop_while_threads_train(void **state) {
  (void)state;
  pthread_t threads[3];
  glia_status_t statuses[3] = {GLIA_OK};
  for (int t = 0; t < 3; t++) {
    assert_int_equal(pthread_create(&threads[t], NULL, train, &statuses[t]), 0);
  }
  for (int joined = 0; joined < 3;) {
    glia_profile_start(1000);
    glia_snapshot_t snapshot;
    assert_ok(glia_snapshot_take(&snapshot));
    for (int64_t i = 0; i < snapshot.count; i++) {
      assert_true(snapshot.items[i].block.bytes >= snapshot.items[i].block.requested_bytes);
    }
    glia_snapshot_release(&snapshot);
    assert_false(glia_is_calling_back());
    joined += pthread_tryjoin_np(threads[joined], NULL) == 0;
    glia_timeline_t timeline = glia_profile_stop();
    for (int64_t i = 0; i < timeline.count; i++)
      assert_int_equal(timeline.events[i].correlation, 7);
    glia_timeline_release(&timeline);
    sched_yield();
  }
  for (int t = 0; t < 3; t++) assert_int_equal(statuses[t], GLIA_OK);
}

static int live_stacks;

static void destroy_stack(glia_stack_t *stack) {
  live_stacks--;
  free(stack);
}

static void add_to_history(glia_history_action_t action, int32_t buffer) {
  glia_stack_t *stack = malloc(sizeof *stack);
  assert_non_null(stack);
  *stack = (glia_stack_t){.destroy = destroy_stack};
  live_stacks++;
  glia_memory_history_add(
      &(glia_history_entry_t){.action = action, .buffer = buffer, .stack = stack});
}

static void a_history_keeps_its_latest_entries_and_frees_each_stack_once(void **state) {
  (void)state;
  bool is_on;
  assert_ok(glia_memory_history_set(0, GLIA_STACKS_OF_ALL, 3, &is_on));
  assert_true(is_on);
  add_to_history(GLIA_HISTORY_ALLOCATED, 1000);
  for (int32_t buffer = 1001; buffer <= 1010; buffer++) {
    add_to_history(GLIA_HISTORY_ALLOCATED, buffer);
    add_to_history(GLIA_HISTORY_FREED, buffer);
  }
  assert_int_equal(live_stacks, 3 + 1);  // the first buffer is still live
  glia_snapshot_t snapshot;
  assert_ok(glia_snapshot_take(&snapshot));
  assert_ok(glia_memory_history_set(0, GLIA_STACKS_NONE, -1, &is_on));
  assert_false(is_on);
  assert_int_equal(live_stacks, 3);
  const glia_history_entry_t *latest = snapshot.items + snapshot.count - 3;
  for (int i = 0; i < 3; i++) assert_int_equal(latest[i].buffer, i == 0 ? 1009 : 1010);
  glia_snapshot_release(&snapshot);
  assert_int_equal(live_stacks, 0);
}

static void expect_tally(glia_tally_kind_t kind, const char *wanted) {
  char *json;
  assert_ok(glia_tallies_read(kind, &json));
  assert_string_equal(json, wanted);
  glia_text_free(json);
}

static void a_count_stays_where_it_is_while_its_tally_grows_and_is_cleared(void **state) {
  (void)state;
  const int64_t *count = glia_tallies_note_call("aten::mm", false);
  expect_tally(GLIA_TALLY_ON_DEVICE, "{\"aten::mm\":1}");
  for (int i = 0; i < 26 * 26; i++) {
    glia_tallies_add(GLIA_TALLY_ON_DEVICE, (char[]){(char)('a' + i / 26), (char)('a' + i % 26), 0});
  }
  glia_tallies_clear(GLIA_TALLY_ON_DEVICE);
  assert_int_equal(glia_tally_peek(count), 0);
  expect_tally(GLIA_TALLY_ON_DEVICE, "{}");
  assert_ptr_equal(glia_tallies_note_call("aten::mm", false), count);
  assert_int_equal(glia_tally_peek(count), 1);
}

int main(void) {
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(kernels_get_the_correlations_of_this_run_not_of_the_one_that_compiled),
      cmocka_unit_test(a_product_keeps_its_correlation_when_an_embeddings_gradient_joins_it),
      cmocka_unit_test(what_does_not_fit_is_counted),
      cmocka_unit_test(a_history_keeps_its_latest_entries_and_frees_each_stack_once),
      cmocka_unit_test(a_count_stays_where_it_is_while_its_tally_grows_and_is_cleared),
      cmocka_unit_test(profiles_start_and_stop_while_threads_train),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
