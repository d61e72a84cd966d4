// The trace of kernels: causes, limits, and other threads at work meanwhile.
#include <pthread.h>
#include <stdlib.h>

#include "api/profile.h"
#include "base/alloc.h"
#include "support/public.h"
#include "support/testing.h"

static void kernels_get_the_causes_of_this_run_not_of_the_one_that_compiled(void **state) {
  (void)state;
  for (uint64_t base = 10; base <= 20; base += 10) {
    glia_tensor_t x, t[4];
    assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(8, 8), &x));  // before the trace
    glia_trace_start(100);
    glia_trace_set_cause(base);
    assert_ok(OP("mm", &t[0], 1, T(x), T(x)));
    glia_trace_set_cause(base + 1);
    assert_ok(OP("_softmax", &t[1], 1, T(t[0]), I(1), I(0)));
    glia_trace_set_cause(base + 2);
    assert_ok(OP("exp", &t[2], 1, T(t[1])));
    glia_trace_set_cause(base + 3);
    assert_ok(OP("sin", &t[3], 1, T(t[2])));
    assert_ok(glia_synchronize());
    glia_span_end(glia_span_begin(), "host", "a\"\\\033\xff", 0);
    glia_trace_t trace = glia_trace_stop();

    const uint64_t causes[] = {base, base + 1, base + 3, base + 3};
    assert_int_equal(trace.count, GLIA_COUNT(causes));
    for (int i = 0; i < trace.count; i++) {
      assert_int_equal(trace.events[i].cause, causes[i]);
      assert_true(i == 0 || trace.events[i - 1].end <= trace.events[i].start);
    }
    assert_string_equal(trace.events[2].origin, "sin");
    assert_string_equal(trace.events[3].label, "host a????");
    glia_trace_release(&trace);
    assert_int_equal(glia_span_begin(), 0);
  }
}

static void a_product_keeps_its_cause_when_an_embeddings_gradient_joins_it(void **state) {
  (void)state;
  glia_tensor_t x, words, product, scattered, sum;
  assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(8, 8), &x));
  assert_ok(OP("arange", &words, 1, I(8)));
  assert_ok(glia_synchronize());
  glia_trace_start(100);
  glia_trace_set_cause(1);
  assert_ok(OP("mm", &product, 1, T(x), T(x)));
  glia_trace_set_cause(2);
  assert_ok(OP("embedding_dense_backward", &scattered, 1, T(x), T(words), I(8), I(-1), I(0)));
  assert_ok(OP("add.Tensor", &sum, 1, T(product), T(scattered)));
  assert_ok(glia_tensor_free(product));
  assert_ok(glia_tensor_free(scattered));
  assert_ok(glia_synchronize());
  glia_trace_t trace = glia_trace_stop();
  assert_string_equal(trace.events[0].label, "matmul 1x8x8x8 nn");
  assert_int_equal(trace.events[0].cause, 1);
  assert_string_equal(trace.events[trace.count - 1].label, "scatter");
  glia_trace_release(&trace);
}

static void what_does_not_fit_is_counted(void **state) {
  (void)state;
  glia_trace_start(2);
  glia_alloc_fail_after(0);
  for (int i = 0; i < 5; i++) glia_span_end(glia_span_begin(), "host", "", 0);
  glia_trace_t trace = glia_trace_stop();
  assert_true(trace.count == 2 && trace.dropped == 3);
  glia_trace_release(&trace);
}

static void *train(void *status) {
  float loss;
  glia_trace_set_cause(7);
  for (int i = 0; i < 10 && *(glia_status_t *)status == GLIA_OK; i++) {
    *(glia_status_t *)status = test_train(24, i % 2, &loss);
    glia_span_end(glia_span_begin(), "host", "", 0);
  }
  return NULL;
}

static void traces_start_and_stop_while_threads_train(void **state) {
  (void)state;
  pthread_t threads[3];
  glia_status_t statuses[3] = {GLIA_OK};
  for (int t = 0; t < 3; t++) {
    assert_int_equal(pthread_create(&threads[t], NULL, train, &statuses[t]), 0);
  }
  for (int joined = 0; joined < 3;) {
    glia_trace_start(1000);
    glia_block_t block;
    for (int32_t b = 0; b < glia_buffer_limit(); b++) {
      if (glia_buffer_block(b, &block)) assert_true(block.bytes >= block.requested_bytes);
    }
    assert_false(glia_is_calling_back());
    joined += pthread_tryjoin_np(threads[joined], NULL) == 0;
    glia_trace_t trace = glia_trace_stop();
    for (int64_t i = 0; i < trace.count; i++) assert_int_equal(trace.events[i].cause, 7);
    glia_trace_release(&trace);
    sched_yield();
  }
  for (int t = 0; t < 3; t++) assert_int_equal(statuses[t], GLIA_OK);
}

int main(void) {
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(kernels_get_the_causes_of_this_run_not_of_the_one_that_compiled),
      cmocka_unit_test(a_product_keeps_its_cause_when_an_embeddings_gradient_joins_it),
      cmocka_unit_test(what_does_not_fit_is_counted),
      cmocka_unit_test(traces_start_and_stop_while_threads_train),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
