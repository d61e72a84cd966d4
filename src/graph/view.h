// A view: the elements of one buffer that a shape, strides and an offset select.
#ifndef GLIA_GRAPH_VIEW_H
#define GLIA_GRAPH_VIEW_H

#include "base/dtype.h"
#include "base/util.h"

enum { GLIA_MAX_DIMS = 8 };

enum {
  GLIA_ABSENT = -1,     // in place of a buffer: an optional operand that is not there
  GLIA_POSITIONS = -2,  // in place of a buffer: an imaginary int64 array whose element i is i
};

// The offset and strides count elements. Only a view of GLIA_POSITIONS may have negative ones.
typedef struct glia_view {
  int32_t buffer;  // an index into its graph's buffers
  uint8_t dtype;   // a glia_dtype_t
  uint8_t ndim;
  int64_t offset;
  int64_t shape[GLIA_MAX_DIMS];
  int64_t stride[GLIA_MAX_DIMS];
} glia_view_t;

#define GLIA_NO_VIEW ((glia_view_t){.buffer = GLIA_ABSENT})

static inline int64_t glia_view_count(const glia_view_t *view) {
  int64_t count = 1;
  for (int d = 0; d < view->ndim; d++) count *= view->shape[d];
  return count;
}

// A row-major view from the start of `buffer`.
glia_view_t glia_view_contiguous(int32_t buffer, glia_dtype_t dtype, int ndim,
                                 const int64_t *shape);

// The byte just past the last element; 0 for a view without elements.
int64_t glia_view_end(const glia_view_t *view);

bool glia_view_same_shape(const glia_view_t *a, const glia_view_t *b);

// Whether both name the same elements in the same arrangement.
bool glia_view_equal(const glia_view_t *a, const glia_view_t *b);

bool glia_view_is_contiguous(const glia_view_t *view);

// Whether some order of the dimensions is contiguous.
bool glia_view_is_dense(const glia_view_t *view);

// False only if no two positions of the view share an element.
bool glia_view_may_overlap_itself(const glia_view_t *view);

// False only if the views share no byte. It compares only where they start and end, which is quick,
// as the passes need it to be; base/strided.h has the exact test.
bool glia_view_may_overlap(const glia_view_t *a, const glia_view_t *b);

// The view with size 1 along each dimension that it repeats itself in, or is reduced over.
glia_view_t glia_view_distinct(glia_view_t view);

// Gives `view` another shape with the same elements in row-major order, if strides can express it.
bool glia_view_reshape(glia_view_t *view, int ndim, const int64_t *shape);

// Broadcasts `view` to `shape` by NumPy's rules; false if they do not allow it.
bool glia_view_broadcast(glia_view_t *view, int ndim, const int64_t *shape);

// Dimension d of the result is dimension order[d] of `view`.
void glia_view_permute(glia_view_t *view, const int *order);

#endif
