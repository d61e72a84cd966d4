#include "nki/overlap.h"

typedef struct span {
  uintptr_t begin, end;
} span_t;

static span_t span_of(const glia_nki_tile_t *tile, int first_axis) {
  int64_t size = glia_nki_size(tile->dtype);
  span_t span = {(uintptr_t)tile->data, (uintptr_t)tile->data + (uintptr_t)size};
  for (int d = first_axis; d < tile->ndim; d++) {
    int64_t reach = tile->stride[d] * (tile->count[d] - 1) * size;
    *(reach < 0 ? &span.begin : &span.end) += (uintptr_t)reach;
  }
  return span;
}

// Tiles with the same pitch are also told apart by their columns.
bool glia_nki_may_overlap(const glia_nki_tile_t *a, const glia_nki_tile_t *b) {
  span_t x = span_of(a, 0), y = span_of(b, 0);
  if (x.end <= y.begin || y.end <= x.begin) return false;
  int64_t pitch = a->stride[0] * glia_nki_size(a->dtype);
  if (pitch <= 0 || pitch != b->stride[0] * glia_nki_size(b->dtype)) return true;
  x = span_of(a, 1);
  y = span_of(b, 1);
  int64_t apart = ((int64_t)(y.begin - x.begin) % pitch + pitch) % pitch;
  return apart < (int64_t)(x.end - x.begin) || apart + (int64_t)(y.end - y.begin) > pitch;
}

bool glia_nki_are_same_elements(glia_nki_tile_t a, glia_nki_tile_t b) {
  if (a.data != b.data || a.rows != b.rows || a.width != b.width) return false;
  glia_nki_tile_simplify(&a);
  glia_nki_tile_simplify(&b);
  size_t bytes = (size_t)a.ndim * sizeof(int64_t);
  return glia_nki_size(a.dtype) == glia_nki_size(b.dtype) && a.ndim == b.ndim &&
         memcmp(a.count, b.count, bytes) == 0 && memcmp(a.stride, b.stride, bytes) == 0;
}

// Each step must clear all the smaller ones.
bool glia_nki_may_overlap_itself(const glia_nki_tile_t *tile) {
  for (int d = 0; d < tile->ndim; d++) {
    int64_t step = glia_max(tile->stride[d], -tile->stride[d]), reach = 0;
    for (int e = 0; e < tile->ndim; e++) {
      int64_t other = glia_max(tile->stride[e], -tile->stride[e]);
      if (e != d && other <= step) reach += other * (tile->count[e] - 1);
    }
    if (tile->count[d] > 1 && step <= reach) return true;
  }
  return false;
}
