// Tensors and calls on a context of a test's own. Each function takes the context's lock.
#ifndef GLIA_TESTS_CONTEXTS_H
#define GLIA_TESTS_CONTEXTS_H

#include "runtime/context.h"
#include "support/calls.h"

// With the environment's settings. NULL after a failure.
glia_context_t *test_context_create(void);
void test_context_destroy(glia_context_t *context);

// A square float32 matrix with `value` everywhere.
glia_status_t test_context_matrix(glia_context_t *context, int64_t width, float value,
                                  glia_view_t *out_matrix);

// Makes a call as a front end does, and reports it to the trace. `result` is NULL for an in-place
// operator. A pause is not passed on.
glia_status_t test_context_call(glia_context_t *context, const glia_traced_operator_t *op,
                                glia_view_t *result, glia_value_t *arguments, int count);

#define CALL_ON(context, op, result, ...)                               \
  test_context_call(context, op, result, (glia_value_t[]){__VA_ARGS__}, \
                    GLIA_COUNT(((glia_value_t[]){__VA_ARGS__})))

extern const glia_traced_operator_t test_mm, test_relu, test_mul_;

// Runs the queue, and reads the first element.
glia_status_t test_context_read(glia_context_t *context, const glia_view_t *matrix,
                                float *out_value);

void test_context_free(glia_context_t *context, const glia_view_t *tensor);

#endif
