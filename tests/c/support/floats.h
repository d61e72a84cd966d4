// Strided float arrays for the tests of matmul and attention. Each lies between two pages that
// fault when touched, and the gaps between its elements hold NaNs that must stay as they are.
#ifndef GLIA_TESTS_FLOATS_H
#define GLIA_TESTS_FLOATS_H

#include "kernels/operand.h"
#include "support/testing.h"

typedef struct test_floats {
  glia_operand_t operand;
  int rank;
  int64_t shape[4];
  int64_t span;  // elements from the first to the last
} test_floats_t;

// Memory that ends where a faulting page begins, filled with NaNs of every float type.
void *test_fenced(int64_t bytes);

// Releases all that test_fenced and test_floats have returned.
void test_release_fenced(void);

// `order` names the dimensions from the outermost in memory to the innermost, as in "021". One
// that is left out is broadcast. A '_' pads what lies inside it by a random amount.
test_floats_t test_floats(test_rng_t *rng, glia_dtype_t dtype, int rank, const int64_t *shape,
                          const char *order);

// Indices past the rank are 0.
float test_floats_get(const test_floats_t *array, int64_t i, int64_t j, int64_t k, int64_t l);
void test_floats_set(const test_floats_t *array, int64_t i, int64_t j, int64_t k, int64_t l,
                     float value);

// Multiples of `unit`, up to `most` of them either way.
void test_floats_fill(const test_floats_t *array, test_rng_t *rng, int64_t most, float unit);

// Fails if anything between the elements was written. Spoils the elements.
void test_floats_check_gaps(const test_floats_t *array);

// The nearest value of `dtype`.
float test_rounded(glia_dtype_t dtype, float value);

#endif
