// The mean from which deviations are taken, for a variance or a norm.
#ifndef GLIA_LOWER_MEAN_H
#define GLIA_LOWER_MEAN_H

#include "lower/map.h"

// A float64 temporary with the shape of `kept`, which is that of x with 1 for each dimension to
// average over. The mean of equal values is exact: an error would be all of their deviation.
glia_view_t glia_build_exact_mean(glia_builder_t *b, const glia_view_t *x, const glia_view_t *kept);

// A value to subtract from others, or 0 in place of an infinite one, which would make them NaN.
glia_term_t glia_map_load_shift(glia_map_t *m, const glia_view_t *values);

#endif
