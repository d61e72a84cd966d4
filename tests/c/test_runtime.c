// The queue, through the private API.
#include <pthread.h>
#include <stdlib.h>

#include "api/process.h"
#include "base/alloc.h"
#include "support/calls.h"
#include "support/testing.h"

enum { WIDTH = 256 };  // enough for the team, and for memory from huge pages

// w -= relu(x @ w) / WIDTH / 2, which halves a w that is the same everywhere when x is ones.
static glia_status_t halve(glia_view_t *x, glia_view_t *w) {
  glia_view_t product = GLIA_NO_VIEW, activation = GLIA_NO_VIEW, mean = GLIA_NO_VIEW;
  glia_status_t status = CALL("mm", &product, TENSOR(x), TENSOR(w));
  if (status == GLIA_OK) status = CALL("relu", &activation, TENSOR(&product));
  if (status == GLIA_OK) status = CALL("div.Tensor", &mean, TENSOR(&activation), REAL(WIDTH));
  if (status == GLIA_OK) status = CALL("sub_.Tensor", NULL, TENSOR(w), TENSOR(&mean), REAL(0.5));
  test_free_tensor(&product);
  test_free_tensor(&activation);
  test_free_tensor(&mean);
  return status;
}

static glia_status_t train(int steps, float *out_weight) {
  glia_view_t x = GLIA_NO_VIEW, w = GLIA_NO_VIEW;
  glia_status_t status = test_matrix(&x, WIDTH, WIDTH, 1);
  if (status == GLIA_OK) status = test_matrix(&w, WIDTH, WIDTH, 1024);
  for (int step = 0; step < steps && status == GLIA_OK; step++) status = halve(&x, &w);
  if (status == GLIA_OK) status = test_read(&w, out_weight);
  test_free_tensor(&x);
  test_free_tensor(&w);
  return status;
}

static void each_failed_allocation_is_an_error_or_harmless(void **state) {
  (void)state;
  int failures = 0;
  for (int64_t successes = 0;; successes++) {
    (void)glia_queue_synchronize();
    assert_ok(glia_runtime_restart());
    glia_host_memory_trim();
    assert_int_equal(glia_process.trace.counters.host_bytes_used, 0);
    float weight = 0;
    glia_alloc_fail_after(successes);
    glia_status_t status = train(2, &weight);

    bool was_reached = true;
    for (int64_t i = 0; i <= successes; i++) was_reached &= glia_alloc_permitted();
    glia_alloc_fail_after(-1);
    assert_true(status == GLIA_OK ? weight == 256 : status == GLIA_OUT_OF_MEMORY);
    failures += status != GLIA_OK;
    if (!was_reached) break;
  }
  assert_true(failures > 10);
}

static void *train_in_thread(void *result) {
  for (int round = 0; round < 10 && train(5, result) == GLIA_OK && *(float *)result == 32; round++)
    continue;
  return NULL;
}

static void several_threads_may_call_at_once(void **state) {
  (void)state;
  pthread_t threads[4];
  float weights[4] = {0};
  for (int t = 0; t < 4; t++)
    assert_int_equal(pthread_create(&threads[t], NULL, train_in_thread, &weights[t]), 0);
  for (int t = 0; t < 4; t++) {
    pthread_join(threads[t], NULL);
    assert_true(weights[t] == 32);
  }
}

static void a_freed_temporary_gets_no_memory(void **state) {
  (void)state;
  glia_view_t x, huge, total;
  assert_ok(test_matrix(&x, 1, 1, 3));
  x.shape[1] = 1 << 22;
  x.stride[1] = 0;
  glia_host_memory_trim();
  int64_t kept = glia_process.trace.counters.host_bytes_kept;
  assert_ok(CALL("add.Tensor", &huge, TENSOR(&x), REAL(1), INT(1)));
  assert_ok(CALL("max", &total, TENSOR(&huge)));
  test_free_tensor(&huge);
  float value = 0;
  assert_ok(test_read(&total, &value));
  assert_true(value == 4 && glia_process.trace.counters.host_bytes_kept - kept < 4 << 20);
  test_free_tensor(&total);
  test_free_tensor(&x);
}

static void a_view_outside_its_storage_is_refused(void **state) {
  (void)state;
  glia_view_t x, result;
  assert_ok(test_matrix(&x, 4, 4, 1));
  x.offset = 1;
  assert_int_equal(CALL("relu", &result, TENSOR(&x)), GLIA_INVALID);
  assert_non_null(strstr(glia_last_error(), "outside its storage"));
  test_free_tensor(&x);
}

static void addresses_lead_back_to_their_buffers(void **state) {
  (void)state;
  enum { COUNT = 70000 };  // past the handle's low bits
  static int32_t buffers[COUNT];
  for (int i = 0; i < COUNT; i++) assert_ok(glia_buffer_create(0, i % 100, &buffers[i]));
  glia_buffer_place_t place;
  for (int i = 0; i < COUNT; i++) {
    const char *address = glia_buffer_address(buffers[i]);
    assert_true(glia_buffer_locate(address + i % 100, &place));
    assert_true(place.buffer == buffers[i] && place.offset == i % 100 && place.bytes == i % 100);
    assert_false(glia_buffer_locate(address + 100, &place));
    glia_buffer_free(buffers[i]);
    assert_false(glia_buffer_locate(address, &place));
  }
  assert_false(glia_buffer_locate(&place, &place));
}

int main(void) {
  setenv("GLIA_VERIFY", "1", 1);
  setenv("GLIA_THREADS", "2", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_failed_allocation_is_an_error_or_harmless),
      cmocka_unit_test(several_threads_may_call_at_once),
      cmocka_unit_test(a_freed_temporary_gets_no_memory),
      cmocka_unit_test(a_view_outside_its_storage_is_refused),
      cmocka_unit_test(addresses_lead_back_to_their_buffers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
