#include "nki/overlap.h"

#include "base/strided.h"

// A search that is cut short only costs a copy of the input, and this is asked for every operand.
enum { MAX_SEARCH_STEPS = 32 };

static glia_strided_t layout_of(const glia_nki_tile_t *tile) {
  int64_t size = glia_nki_size(tile->dtype);
  return (glia_strided_t){(uintptr_t)tile->data, size, size, tile->ndim, tile->count, tile->stride};
}

bool glia_nki_may_overlap(const glia_nki_tile_t *a, const glia_nki_tile_t *b) {
  glia_strided_t x = layout_of(a), y = layout_of(b);
  return glia_strided_may_overlap(&x, &y, MAX_SEARCH_STEPS);
}

bool glia_nki_may_overlap_itself(const glia_nki_tile_t *tile) {
  glia_strided_t layout = layout_of(tile);
  return glia_strided_may_overlap_itself(&layout);
}

bool glia_nki_are_same_elements(glia_nki_tile_t a, glia_nki_tile_t b) {
  if (a.data != b.data || a.rows != b.rows || a.width != b.width) return false;
  glia_nki_tile_simplify(&a);
  glia_nki_tile_simplify(&b);
  size_t bytes = (size_t)a.ndim * sizeof(int64_t);
  return glia_nki_size(a.dtype) == glia_nki_size(b.dtype) && a.ndim == b.ndim &&
         memcmp(a.count, b.count, bytes) == 0 && memcmp(a.stride, b.stride, bytes) == 0;
}
