// The timeline of kernels: correlations, limits, and other threads at work meanwhile.
#include <pthread.h>
#include <stdlib.h>

#include "api/profile.h"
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
    glia_block_t block;
    for (int32_t b = 0; b < glia_buffer_limit(); b++) {
      if (glia_buffer_block(b, &block)) assert_true(block.bytes >= block.requested_bytes);
    }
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

int main(void) {
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(kernels_get_the_correlations_of_this_run_not_of_the_one_that_compiled),
      cmocka_unit_test(a_product_keeps_its_correlation_when_an_embeddings_gradient_joins_it),
      cmocka_unit_test(what_does_not_fit_is_counted),
      cmocka_unit_test(profiles_start_and_stop_while_threads_train),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
