// Shapes and strides: those that PyTorch gives a result, and views that rearrange an operand.
//
// A *layout* is a dense view without a buffer, which describes a tensor that is yet to be made.
#ifndef GLIA_LOWER_LAYOUT_H
#define GLIA_LOWER_LAYOUT_H

#include "graph/view.h"

static inline bool is_present(const glia_view_t *view) {
  return view->buffer != GLIA_ABSENT;
}

static inline bool is_empty(const glia_view_t *view) {
  for (int d = 0; d < view->ndim; d++) {
    if (view->shape[d] == 0) return true;
  }
  return false;
}

// The number of elements in the dimensions from `first` up to `end`.
static inline int64_t count_between(const glia_view_t *view, int first, int end) {
  int64_t count = 1;
  for (int d = first; d < end; d++) count *= view->shape[d];
  return count;
}

// Whether a tensor of this shape is small enough that no size or stride overflows.
bool glia_shape_is_sane(int ndim, const int64_t *shape);

// Widens `shape` to what it and `other` broadcast to; false if they do not.
bool glia_shape_broadcast(glia_view_t *shape, const glia_view_t *other);

// Row-major, with the shape of `like`.
glia_view_t glia_layout_contiguous(const glia_view_t *like, glia_dtype_t dtype);

#define GLIA_LAYOUT(dtype, ...)                                                    \
  glia_view_contiguous(GLIA_ABSENT, dtype, GLIA_COUNT(((int64_t[]){__VA_ARGS__})), \
                       (int64_t[]){__VA_ARGS__})

static inline glia_view_t scalar_layout(glia_dtype_t dtype) {
  return (glia_view_t){.buffer = GLIA_ABSENT, .dtype = (uint8_t)dtype};
}

// With dimension order[0] innermost, then order[1], and so on.
glia_view_t glia_layout_ordered(const glia_view_t *like, glia_dtype_t dtype, const int *order);

// TensorIterator's choice for an element-wise result: the inputs, which broadcast to `shape`,
// decide the order of each pair of dimensions, the earliest first.
glia_view_t glia_layout_following(const glia_view_t *shape, glia_dtype_t dtype,
                                  const glia_view_t *const *inputs, int count);

// torch.empty_like's.
glia_view_t glia_layout_like(const glia_view_t *like, glia_dtype_t dtype);

// Whether Tensor.suggest_memory_format would answer with one of the channels-last formats.
bool glia_view_suggests_channels_last(const glia_view_t *view);
glia_view_t glia_layout_channels_last(const glia_view_t *like, glia_dtype_t dtype);

// Each element's row-major position in the shape of `like`.
glia_view_t glia_view_positions(const glia_view_t *like);

glia_view_t glia_view_narrow(const glia_view_t *view, int dim, int64_t start, int64_t length);

// Inserts a dimension of size 1 before `dim`. The view must have room for it.
glia_view_t glia_view_unsqueeze(const glia_view_t *view, int dim);

// Makes `dim` the last dimension. A view without dimensions gets one.
glia_view_t glia_view_move_last(const glia_view_t *view, int dim);

#endif
