#include "lower/mean.h"

#include <math.h>

glia_term_t glia_map_load_shift(glia_map_t *m, const glia_view_t *values) {
  glia_term_t shift = load(m, values);
  glia_term_t infinite = equal(m, unary(m, GLIA_FN_ABS, shift), constant(m, INFINITY));
  return where(m, infinite, constant(m, 0), shift);
}

// Equal values of a narrower type sum exactly in float64, and never overflow. Those of float64 are
// summed as their distances from the first.
glia_view_t glia_build_exact_mean(glia_builder_t *b, const glia_view_t *x,
                                  const glia_view_t *kept) {
  bool shifts = x->dtype == GLIA_F64;
  glia_view_t layout = glia_layout_contiguous(kept, GLIA_F64), first = *x;
  glia_view_t total = glia_build_temporary(b, layout), mean = glia_build_temporary(b, layout);
  if (is_empty(kept)) return mean;
  memcpy(first.shape, kept->shape, sizeof first.shape);
  int64_t count = glia_view_count(x) / glia_view_count(kept);
  glia_map_t m;
  glia_map_begin(&m, b, x, GLIA_F64);
  glia_term_t term = load(&m, x);
  if (shifts) term = sub(&m, term, glia_map_load_shift(&m, &first));
  glia_map_reduce(&m, &total, GLIA_FN_ADD, term);
  glia_map_begin(&m, b, &mean, GLIA_F64);
  term = load(&m, &total);
  term = divide(&m, term, constant(&m, (double)count));
  if (shifts) term = add(&m, term, glia_map_load_shift(&m, &first));
  glia_map_finish(&m, &mean, term);
  return mean;
}
