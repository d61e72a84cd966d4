// Arguments for the private API, made from text.
//
//   2  -0.5  true  false  none  'floor'  [1,2]   as in Python
//   dtype  float32                               the maker's type, and that one
//   x(n,4)    a tensor of the maker's type, where n is 3, or 0 in the empty layout
//   p(4)      the same with positive values
//   s(4)      a statistic: positive, and of the type that the maker's is computed in
//   z()       float32 zeros
//   m(n,4)    bools
//   i3(5)     int64 indices: 2, 1, 0, 2, 1
//   j2(3)     int32 multiples: 2, 4, 6
#ifndef GLIA_TESTS_WRITTEN_VALUES_H
#define GLIA_TESTS_WRITTEN_VALUES_H

#include "api/private.h"
#include "support/arrays.h"

// Each of the first two pairs holds the same values.
typedef enum test_layout {
  TEST_DENSE,
  TEST_STRIDED,    // column-major, with an offset and gaps
  TEST_REPEATED,   // dense, and the same all along the first dimension
  TEST_BROADCAST,  // that dimension has stride 0
  TEST_EMPTY,
  TEST_LAYOUT_COUNT
} test_layout_t;

// Owns the tensors and lists of one call. The same texts in the same order give the same values.
typedef struct test_maker {
  glia_dtype_t dtype;
  test_layout_t layout;
  int tensor_count, item_count;
  glia_view_t tensors[32];
  glia_value_t items[96];
} test_maker_t;

// Reads up to a space or the end. A string points into `text`.
glia_value_t test_make_value(test_maker_t *maker, const char *text);

// A blank tensor with the type and shape of `like`.
glia_value_t test_make_like(test_maker_t *maker, const glia_view_t *like);

void test_maker_free(test_maker_t *maker);

// Runs the queue, and copies the elements in row-major order.
void test_read_all(const glia_view_t *tensor, double *out_values);

#endif
