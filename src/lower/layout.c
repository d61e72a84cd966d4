#include "lower/layout.h"

bool glia_shape_is_sane(int ndim, const int64_t *shape) {
  int64_t bytes = 16;
  for (int d = 0; d < ndim; d++) {
    if (shape[d] < 0 || __builtin_mul_overflow(bytes, glia_max(shape[d], 1), &bytes)) return false;
  }
  return true;
}

bool glia_shape_broadcast(glia_view_t *shape, const glia_view_t *other) {
  int added = other->ndim - shape->ndim;
  if (added > 0) {
    for (int d = other->ndim - 1; d >= 0; d--) {
      shape->shape[d] = d >= added ? shape->shape[d - added] : 1;
    }
    shape->ndim = other->ndim;
  }
  int64_t *sizes = shape->shape + shape->ndim - other->ndim;
  for (int d = 0; d < other->ndim; d++) {
    if (sizes[d] == 1) sizes[d] = other->shape[d];
    if (sizes[d] != other->shape[d] && other->shape[d] != 1) return false;
  }
  return glia_shape_is_sane(shape->ndim, shape->shape);
}

glia_view_t glia_layout_contiguous(const glia_view_t *like, glia_dtype_t dtype) {
  return glia_view_contiguous(GLIA_ABSENT, dtype, like->ndim, like->shape);
}

glia_view_t glia_layout_ordered(const glia_view_t *like, glia_dtype_t dtype, const int *order) {
  glia_view_t layout = {.buffer = GLIA_ABSENT, .dtype = (uint8_t)dtype, .ndim = like->ndim};
  int64_t stride = 1;
  for (int i = 0; i < like->ndim; i++) {
    layout.shape[order[i]] = like->shape[order[i]];
    layout.stride[order[i]] = stride;
    stride *= glia_max(like->shape[order[i]], 1);
  }
  return layout;
}

static int64_t broadcast_stride(const glia_view_t *input, const glia_view_t *shape, int dim) {
  int own = dim - (shape->ndim - input->ndim);
  return own >= 0 && input->shape[own] == shape->shape[dim] ? input->stride[own] : 0;
}

// Positive if dimension `a` belongs outside `b`, negative if inside, 0 if no input says.
static int compare_dims(const glia_view_t *shape, const glia_view_t *const *inputs, int count,
                        int a, int b) {
  for (int i = 0; i < count; i++) {
    int64_t stride_a = broadcast_stride(inputs[i], shape, a);
    int64_t stride_b = broadcast_stride(inputs[i], shape, b);
    if (stride_a == 0 || stride_b == 0) continue;
    if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
    if (shape->shape[a] > shape->shape[b]) return 1;
  }
  return 0;
}

static glia_view_t sort_dims(const glia_view_t *shape, glia_dtype_t dtype,
                             const glia_view_t *const *inputs, int count) {
  int order[GLIA_MAX_DIMS] = {0};
  for (int i = 0; i < shape->ndim; i++) {
    order[i] = shape->ndim - 1 - i;
    for (int moving = i, other = i - 1; other >= 0; other--) {
      int comparison = compare_dims(shape, inputs, count, order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison == 0) continue;
      int dim = order[other];
      order[other] = order[moving];
      order[moving] = dim;
      moving = other;
    }
  }
  return glia_layout_ordered(shape, dtype, order);
}

glia_view_t glia_layout_following(const glia_view_t *shape, glia_dtype_t dtype,
                                  const glia_view_t *const *inputs, int count) {
  for (int i = 0; i < count; i++) {
    if (!glia_view_is_contiguous(inputs[i])) return sort_dims(shape, dtype, inputs, count);
  }
  return glia_layout_contiguous(shape, dtype);
}

glia_view_t glia_layout_like(const glia_view_t *like, glia_dtype_t dtype) {
  if (!glia_view_is_dense(like)) return sort_dims(like, dtype, &like, 1);
  glia_view_t layout = *like;
  layout.buffer = GLIA_ABSENT;
  layout.dtype = (uint8_t)dtype;
  layout.offset = 0;
  return layout;
}

// The channels, then the spatial dimensions from the last, then the batch.
static int channels_last_dim(int ndim, int i) {
  if (i == 0) return 1;
  return i == ndim - 1 ? 0 : ndim - i;
}

bool glia_view_suggests_channels_last(const glia_view_t *view) {
  if ((view->ndim != 4 && view->ndim != 5) || view->stride[1] == 0) return false;
  int64_t least = 0;
  for (int i = 0; i < view->ndim; i++) {
    int d = channels_last_dim(view->ndim, i);
    if (view->shape[d] == 0 || view->stride[d] < least) return false;
    if (d == 0 && least == view->stride[1]) return false;  // [N, 1, 1, 1] is ambiguous
    least = view->stride[d] * view->shape[d];
  }
  return true;
}

glia_view_t glia_layout_channels_last(const glia_view_t *like, glia_dtype_t dtype) {
  int order[GLIA_MAX_DIMS] = {0};
  for (int i = 0; i < like->ndim; i++) order[i] = channels_last_dim(like->ndim, i);
  return glia_layout_ordered(like, dtype, order);
}

glia_view_t glia_view_positions(const glia_view_t *like) {
  return glia_view_contiguous(GLIA_POSITIONS, GLIA_I64, like->ndim, like->shape);
}

glia_view_t glia_view_narrow(const glia_view_t *view, int dim, int64_t start, int64_t length) {
  glia_view_t part = *view;
  part.offset += start * part.stride[dim];
  part.shape[dim] = length;
  return part;
}

glia_view_t glia_view_unsqueeze(const glia_view_t *view, int dim) {
  glia_view_t wider = *view;
  for (int d = wider.ndim++; d > dim; d--) {
    wider.shape[d] = view->shape[d - 1];
    wider.stride[d] = view->stride[d - 1];
  }
  wider.shape[dim] = wider.stride[dim] = 1;
  return wider;
}

glia_view_t glia_view_move_last(const glia_view_t *view, int dim) {
  if (view->ndim == 0) return glia_view_unsqueeze(view, 0);
  glia_view_t moved = *view;
  for (int d = dim; d < view->ndim; d++) {
    int from = d + 1 < view->ndim ? d + 1 : dim;
    moved.shape[d] = view->shape[from];
    moved.stride[d] = view->stride[from];
  }
  return moved;
}
