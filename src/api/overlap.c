#include "api/overlap.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { MAX_SEARCH_STEPS = 1 << 20 };

typedef struct span {
  uint64_t begin, size;
  int array;
} span_t;

// A view that only has a shape can claim any strides.
static bool is_too_large(const glia_strided_t *array) {
  double bytes = (double)array->element_bytes;
  for (int d = 0; d < array->ndim; d++) {
    bytes += fabs((double)array->strides[d]) * (double)array->stride_bytes *
             (double)glia_max(array->shape[d] - 1, 0);
  }
  return bytes > (double)GLIA_STRIDED_MAX_BYTES;
}

static int by_begin(const void *a, const void *b) {
  const span_t *x = a, *y = b;
  return (x->begin > y->begin) - (x->begin < y->begin);
}

// An optimizer may pass thousands of slices of one buffer, so only spans that meet are compared.
static bool sweep(const glia_strided_t *arrays, const bool *written, span_t *spans, int count) {
  for (int i = 0; i < count; i++) {
    if (is_too_large(&arrays[i])) return true;
    glia_extent_t extent = glia_strided_extent(&arrays[i]);
    spans[i] = (span_t){arrays[i].start - (uint64_t)extent.below, (uint64_t)extent.size, i};
  }
  qsort(spans, (size_t)count, sizeof *spans, by_begin);
  for (const span_t *a = spans; a < spans + count; a++) {
    for (const span_t *b = a + 1; b < spans + count && b->begin - a->begin < a->size; b++) {
      if ((written[a->array] || written[b->array]) &&
          glia_strided_may_overlap(&arrays[a->array], &arrays[b->array], MAX_SEARCH_STEPS)) {
        return true;
      }
    }
  }
  return false;
}

glia_status_t glia_writes_may_overlap(const glia_strided_t *arrays, const bool *written, int count,
                                      bool *out_overlap) {
  *out_overlap = false;
  if (count < 2) return GLIA_OK;
  span_t *spans = glia_alloc((size_t)count * sizeof *spans);
  if (!spans) return GLIA_OUT_OF_MEMORY;
  *out_overlap = sweep(arrays, written, spans, count);
  glia_free(spans);
  return GLIA_OK;
}

bool glia_elements_may_overlap(const glia_strided_t *array) {
  return is_too_large(array) || glia_strided_may_overlap_itself(array);
}
