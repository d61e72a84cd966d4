// What the portable side of the row kernels asks of each ISA: the same work, on a range of rows.
#ifndef GLIA_KERNELS_ROWS_SIMD_H
#define GLIA_KERNELS_ROWS_SIMD_H

#include "kernels/rows.h"

// The float arrays are dense, and their length is the width rounded up to a whole cache line.
typedef struct glia_norm_simd {
  void (*forward)(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                  const float *bias);
  // Adds to the gradients of weight and bias, whose padding it may spoil.
  void (*backward)(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                   float *grad_weight, float *grad_bias);
} glia_norm_simd_t;

typedef struct glia_softmax_simd {
  // `scratch` holds a row, unless the kind is LOG or y is float32.
  void (*forward)(const glia_softmax_t *softmax, glia_range_t rows, float *scratch);
  void (*backward)(const glia_softmax_t *softmax, glia_range_t rows);
  void (*loss_forward)(const glia_cross_entropy_t *loss, glia_range_t rows);
  void (*loss_backward)(const glia_cross_entropy_t *loss, glia_range_t rows);
} glia_softmax_simd_t;

#endif
