// Contexts share nothing. `make test` also runs this under ThreadSanitizer.
#include "support/contexts.h"

#include <pthread.h>
#include <stdlib.h>

#include "lower/lower.h"
#include "runtime/compiled_graph.h"
#include "support/testing.h"

enum { ROUNDS = 6 };

// One context, an observer of all that it does, and what its thread found.
typedef struct side {
  glia_observer_t observer;
  glia_context_t *context;
  int64_t width;
  pthread_barrier_t *meeting;
  int64_t events[GLIA_EVENT_COUNT], strangers;
  int right_values, own_errors;
} side_t;

static void count_event(glia_observer_t *observer, glia_event_t event, const void *subject) {
  side_t *side = (side_t *)observer;
  side->events[event]++;
  if (event != GLIA_EVENT_CALL_ENDS) return;
  const glia_traced_call_t *call = subject;
  side->strangers += call->tensors[0].view.shape[0] != side->width;
}

static glia_status_t relu_of_square(glia_context_t *context, glia_view_t *x, glia_view_t *out) {
  glia_view_t square;
  GLIA_TRY(CALL_ON(context, &test_mm, &square, TENSOR(x), TENSOR(x)));
  glia_status_t status = CALL_ON(context, &test_relu, out, TENSOR(&square));
  test_context_free(context, &square);
  return status;
}

// Captures the same, and runs the graph. Only this thread uses the context, so it needs no lock.
static glia_status_t compiled_relu_of_square(glia_context_t *context, glia_view_t *x,
                                             glia_view_t *out) {
  GLIA_TRY(glia_capture_open(context));
  glia_compiled_graph_t graph = {0};
  glia_status_t status = relu_of_square(context, x, out);
  if (status == GLIA_OK) {
    status = glia_compiled_graph_build(context, &graph, glia_capture_current(context),
                                       &(glia_graph_signature_t){x, &out->buffer, 1, 1});
  }
  glia_capture_close(context);
  test_context_free(context, out);
  if (status == GLIA_OK) status = glia_compiled_graph_run(&graph, 0, x, NULL, &out->buffer);
  glia_compiled_graph_destroy(&graph);
  return status;
}

// Queues a lookup whose index is the bits of a float, and so far out of range.
static void queue_bad_index(glia_context_t *context, glia_view_t *table) {
  glia_view_t index = glia_view_contiguous(table->buffer, GLIA_I64, 1, (int64_t[]){1});
  glia_value_t arguments[] = {TENSOR(table), INT(0), TENSOR(&index)};
  glia_call_t call = {
      .op = glia_operator_find("index_select"), .arguments = arguments, .argument_count = 3};
  if (glia_call_record(context, 0, &call) == GLIA_OK) {
    test_context_free(context, call.results[0].tensor);
  }
}

static void *work(void *argument) {
  side_t *side = argument;
  glia_context_t *context = side->context;
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(side->meeting);
    glia_view_t x, y;
    float value = 0;
    if (test_context_matrix(context, side->width, (float)round + 1, &x) != GLIA_OK ||
        (round % 2 ? compiled_relu_of_square : relu_of_square)(context, &x, &y) != GLIA_OK) {
      continue;
    }
    side->right_values += test_context_read(context, &y, &value) == GLIA_OK &&
                          value == (float)(side->width * (round + 1) * (round + 1));
    if (side->width == 256) queue_bad_index(context, &x);
    side->own_errors += test_context_read(context, &y, &value) == GLIA_BAD_INDEX;
    test_context_free(context, &x);
    if (round > 0) test_context_free(context, &y);  // the context's end frees the first
  }
  return NULL;
}

static void two_contexts_work_side_by_side(void **state) {
  (void)state;
  pthread_barrier_t meeting;
  pthread_barrier_init(&meeting, NULL, 2);
  side_t sides[2] = {{.width = 256}, {.width = 288}};  // both are work for a team of threads
  pthread_t threads[2];
  for (int s = 0; s < 2; s++) {
    side_t *side = &sides[s];
    side->observer = (glia_observer_t){.notify = count_event, .events = ~0U};
    side->meeting = &meeting;
    side->context = test_context_create();
    assert_non_null(side->context);
    glia_trace_add_observer(&side->context->trace, &side->observer);
    assert_int_equal(pthread_create(&threads[s], NULL, work, side), 0);
  }
  for (int s = 0; s < 2; s++) pthread_join(threads[s], NULL);

  for (int s = 0; s < 2; s++) {
    const side_t *side = &sides[s];
    assert_int_equal(side->right_values, ROUNDS);
    assert_int_equal(side->own_errors, s == 0 ? ROUNDS : 0);
    assert_int_equal(side->events[GLIA_EVENT_CALL_ENDS], 2 * ROUNDS);
    assert_int_equal(side->strangers, 0);
    assert_int_equal(side->events[GLIA_EVENT_RUN_ENDS], s == 0 ? 2 * ROUNDS : ROUNDS);
    assert_int_equal(side->context->trace.counters.programs_run, side->events[GLIA_EVENT_RUN_ENDS]);
    const glia_ledger_t *ledger = &side->context->memory.devices.items[0].ledger;
    assert_int_equal(ledger->stats[GLIA_LEDGER_ACTIVE][GLIA_LEDGER_ALL].current,
                     side->width * side->width * (int64_t)sizeof(float));
    test_context_destroy(side->context);
  }
  pthread_barrier_destroy(&meeting);
}

static void one_thread_may_use_contexts_with_different_settings(void **state) {
  (void)state;
  glia_context_t *queued = test_context_create();
  setenv("NEURON_LAUNCH_BLOCKING", "1", 1);
  glia_context_t *blocking = test_context_create();
  unsetenv("NEURON_LAUNCH_BLOCKING");
  glia_view_t a, b, result;
  assert_ok(test_context_matrix(queued, 4, 1, &a));
  assert_ok(test_context_matrix(blocking, 4, 2, &b));
  assert_ok(glia_capture_open(queued));
  assert_ok(relu_of_square(blocking, &b, &result));  // which the other's capture does not take
  glia_capture_close(queued);
  float value = 0;
  assert_true(glia_queue_is_empty(&blocking->queue));
  assert_ok(test_context_read(blocking, &result, &value));
  assert_true(value == 16);

  assert_ok(relu_of_square(queued, &a, &result));
  assert_false(glia_queue_is_empty(&queued->queue));
  // One ends with work still queued. LeakSanitizer checks that both leave nothing behind.
  test_context_destroy(queued);
  test_context_destroy(blocking);
}

int main(void) {
  setenv("GLIA_VERIFY", "1", 1);
  setenv("GLIA_THREADS", "2", 1);
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(two_contexts_work_side_by_side),
      cmocka_unit_test(one_thread_may_use_contexts_with_different_settings),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
