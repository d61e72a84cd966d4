// Whether strided arrays share memory.
#ifndef GLIA_BASE_STRIDED_H
#define GLIA_BASE_STRIDED_H

#include "base/util.h"

// Element (i, j, ...) starts at byte start + (i * strides[0] + j * strides[1] + ...) *
// stride_bytes. Strides may have any sign. No element may lie further than GLIA_STRIDED_MAX_BYTES
// from `start`.
typedef struct glia_strided {
  uint64_t start;
  int64_t element_bytes, stride_bytes;
  int ndim;
  const int64_t *shape, *strides;
} glia_strided_t;

#define GLIA_STRIDED_MAX_BYTES (INT64_C(1) << 59)

// The bytes from an array's lowest to its highest, counted from its `start`.
typedef struct glia_extent {
  int64_t below, size;  // the size is 0 if it has no elements
} glia_extent_t;

glia_extent_t glia_strided_extent(const glia_strided_t *array);

// Whether some byte belongs to both. In general that is NP-hard, so after `max_steps` steps of the
// search the answer is true. Slices of one dense array mostly take about one for each dimension.
bool glia_strided_may_overlap(const glia_strided_t *a, const glia_strided_t *b, int64_t max_steps);

// False only if no two of its elements share a byte, because each stride clears all that the
// smaller ones reach. That is exact for slices and permutations of a dense array.
bool glia_strided_may_overlap_itself(const glia_strided_t *array);

#endif
