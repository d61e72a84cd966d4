// Kernels that walk the middle dimension of x[outer, length, inner] in order. Any strides.
#ifndef GLIA_KERNELS_SCAN_H
#define GLIA_KERNELS_SCAN_H

#include "kernels/operand.h"

typedef struct glia_scan {
  int64_t outer, length, inner;
  glia_operand_t x, out;
} glia_scan_t;

// out[outer, length, inner], of x's type: running sums, kept in float64 or int64. Not for bool.
void glia_cumsum(const glia_scan_t *scan, glia_worker_t *worker);

// out[outer, inner], int64: where the first largest (or smallest) value is. A NaN beats the rest.
void glia_arg_extreme(const glia_scan_t *scan, bool largest, glia_worker_t *worker);

#endif
