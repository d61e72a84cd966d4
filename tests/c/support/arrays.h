// Typed arrays that notice stray accesses. An array ends at an inaccessible page, so that even a
// read past it faults, and has guard bytes before it, which are checked when it is freed.
#ifndef GLIA_TESTS_ARRAYS_H
#define GLIA_TESTS_ARRAYS_H

#include "base/dtype.h"
#include "support/testing.h"

typedef struct test_array {
  void *data;
  glia_dtype_t dtype;
  int64_t count;
} test_array_t;

// Every element starts *blank*: all ones, which is a NaN in the float types.
test_array_t test_array(glia_dtype_t dtype, int64_t count);
// All zeros, and only the pages that are touched take memory.
test_array_t test_array_sparse(glia_dtype_t dtype, int64_t count);
// Uniform in [low, high], as the type rounds that.
test_array_t test_array_random(glia_dtype_t dtype, int64_t count, double low, double high,
                               test_rng_t *rng);
test_array_t test_array_copy(test_array_t array);
void test_array_free(test_array_t array);  // accepts a zeroed struct

void *test_at(test_array_t array, int64_t index);
bool test_is_blank(test_array_t array, int64_t index);
double test_get(test_array_t array, int64_t index);
void test_set(test_array_t array, int64_t index, double value);  // an integer type wraps

// The largest relative error of rounding to a float type.
double test_rounding(glia_dtype_t dtype);

// Whether both are NaN, or they are equal, or both are finite and at most `tolerance` apart.
bool test_is_close(double actual, double expected, double tolerance);

#define assert_close(actual, expected, tolerance)                    \
  do {                                                               \
    double actual_ = (actual), expected_ = (expected);               \
    if (!test_is_close(actual_, expected_, tolerance)) {             \
      fail_msg("%s is %.9g, not %.9g", #actual, actual_, expected_); \
    }                                                                \
  } while (0)

#endif
