// Calling operators as the shim does, for tests of the runtime.
#ifndef GLIA_TESTS_CALLS_H
#define GLIA_TESTS_CALLS_H

#include "api/private.h"

#define TENSOR(view) ((glia_value_t){.kind = GLIA_VALUE_TENSOR, .tensor = (view)})
#define INT(value) ((glia_value_t){.kind = GLIA_VALUE_INT, .integer = (value)})
#define REAL(value) ((glia_value_t){.kind = GLIA_VALUE_REAL, .real = (value)})
#define BOOL(value) ((glia_value_t){.kind = GLIA_VALUE_BOOL, .integer = (value)})

// `result` gets the first result, and is NULL for an in-place operator. A pause is not passed on.
glia_status_t test_call(const char *name, glia_view_t *result, glia_value_t *arguments, int count);

#define CALL(name, result, ...)                          \
  test_call(name, result, (glia_value_t[]){__VA_ARGS__}, \
            GLIA_COUNT(((glia_value_t[]){__VA_ARGS__})))

// A float32 matrix on the device with `value` everywhere. After a failure its buffer is absent.
glia_status_t test_matrix(glia_view_t *matrix, int64_t rows, int64_t columns, float value);

// Runs the queue, and reads the first element.
glia_status_t test_read(const glia_view_t *matrix, float *out_value);

// Frees the buffer if there is one.
void test_free_tensor(glia_view_t *tensor);

#endif
