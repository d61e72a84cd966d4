#include "graph/view.h"

#include "base/strided.h"

glia_view_t glia_view_contiguous(int32_t buffer, glia_dtype_t dtype, int ndim,
                                 const int64_t *shape) {
  glia_view_t view = {.buffer = buffer, .dtype = (uint8_t)dtype, .ndim = (uint8_t)ndim};
  int64_t stride = 1;
  for (int d = ndim - 1; d >= 0; d--) {
    view.shape[d] = shape[d];
    view.stride[d] = stride;
    stride *= glia_max(shape[d], 1);
  }
  return view;
}

int64_t glia_view_end(const glia_view_t *view) {
  int64_t last = view->offset;
  for (int d = 0; d < view->ndim; d++) {
    if (view->shape[d] == 0) return 0;
    last += (view->shape[d] - 1) * view->stride[d];
  }
  return (last + 1) * glia_dtype_size(view->dtype);
}

bool glia_view_same_shape(const glia_view_t *a, const glia_view_t *b) {
  if (a->ndim != b->ndim) return false;
  for (int d = 0; d < a->ndim; d++) {
    if (a->shape[d] != b->shape[d]) return false;
  }
  return true;
}

bool glia_view_equal(const glia_view_t *a, const glia_view_t *b) {
  if (a->buffer != b->buffer || a->dtype != b->dtype || a->offset != b->offset ||
      !glia_view_same_shape(a, b)) {
    return false;
  }
  for (int d = 0; d < a->ndim; d++) {
    if (a->shape[d] > 1 && a->stride[d] != b->stride[d]) return false;
  }
  return true;
}

bool glia_view_is_contiguous(const glia_view_t *view) {
  if (glia_view_count(view) == 0) return true;
  int64_t expected = 1;
  for (int d = view->ndim - 1; d >= 0; d--) {
    if (view->shape[d] != 1 && view->stride[d] != expected) return false;
    expected *= view->shape[d];
  }
  return true;
}

bool glia_view_may_overlap_itself(const glia_view_t *view) {
  return glia_strided_may_overlap_itself(
      &(glia_strided_t){0, 1, 1, view->ndim, view->shape, view->stride});
}

bool glia_view_is_dense(const glia_view_t *view) {
  int64_t count = glia_view_count(view);
  return count == 0 ||
         (glia_view_end(view) == (view->offset + count) * glia_dtype_size(view->dtype) &&
          !glia_view_may_overlap_itself(view));
}

bool glia_view_may_overlap(const glia_view_t *a, const glia_view_t *b) {
  return a->buffer >= 0 && a->buffer == b->buffer &&
         a->offset * glia_dtype_size(a->dtype) < glia_view_end(b) &&
         b->offset * glia_dtype_size(b->dtype) < glia_view_end(a);
}

glia_view_t glia_view_distinct(glia_view_t view) {
  for (int d = 0; d < view.ndim; d++) {
    if (view.stride[d] == 0) view.shape[d] = glia_min(view.shape[d], 1);
  }
  return view;
}

bool glia_view_reshape(glia_view_t *view, int ndim, const int64_t *shape) {
  glia_view_t result = glia_view_contiguous(view->buffer, view->dtype, ndim, shape);
  result.offset = view->offset;
  int64_t count = glia_view_count(view);
  if (count != glia_view_count(&result)) return false;
  // From the inside out, `left` elements at `stride` apart are still to be dealt to new dimensions.
  int64_t left = 1, stride = 1;
  int old = view->ndim - 1;
  for (int d = ndim - 1; d >= 0 && count > 0; d--) {
    for (; left % shape[d] != 0 && old >= 0; old--) {
      if (view->shape[old] == 1) continue;
      if (left == 1) stride = view->stride[old];
      if (view->stride[old] != stride * left) return false;
      left *= view->shape[old];
    }
    result.stride[d] = stride;
    stride *= shape[d];
    left /= shape[d];
  }
  *view = result;
  return true;
}

bool glia_view_broadcast(glia_view_t *view, int ndim, const int64_t *shape) {
  int added = ndim - view->ndim;
  if (added < 0) return false;
  for (int d = 0; d < view->ndim; d++) {
    if (view->shape[d] != 1 && view->shape[d] != shape[d + added]) return false;
  }
  for (int d = ndim - 1; d >= 0; d--) {
    bool kept = d >= added && view->shape[d - added] == shape[d];
    view->stride[d] = kept ? view->stride[d - added] : 0;
    view->shape[d] = shape[d];
  }
  view->ndim = (uint8_t)ndim;
  return true;
}

void glia_view_permute(glia_view_t *view, const int *order) {
  glia_view_t old = *view;
  for (int d = 0; d < view->ndim; d++) {
    view->shape[d] = old.shape[order[d]];
    view->stride[d] = old.stride[order[d]];
  }
}
