// Convolution over two dimensions, and its two gradients:
//
//   y[n, p, q, o] = sum over r, s, i of w[o, r, s, i] * x[n, row(p, r), column(q, s), c]
//
// where c is channel i of the group that o belongs to. Tap r of position p reads the input at
// p * stride - padding + r * dilation, and finds 0 outside it, so any sizes are safe together.
#ifndef GLIA_KERNELS_CONVOLUTION_H
#define GLIA_KERNELS_CONVOLUTION_H

#include "kernels/operand.h"

// Sizes, like channel counts, are at most 2^24, and the rest at most 2^13. The padding may be 0.
typedef struct glia_convolution_axis {
  int64_t input, output, taps;  // the sizes of x, y and w
  int64_t stride, padding, dilation;
} glia_convolution_axis_t;

// Which operand is computed from the other two. A gradient takes the place of its operand.
typedef enum glia_convolution_kind {
  GLIA_CONVOLUTION_FORWARD,  // y
  GLIA_CONVOLUTION_INPUT,    // x; also a transposed convolution's forward pass
  GLIA_CONVOLUTION_WEIGHT,   // w
} glia_convolution_kind_t;

typedef struct glia_convolution {
  glia_convolution_kind_t kind;
  int64_t batch, groups;
  int64_t in_channels, out_channels;  // of one group
  glia_convolution_axis_t height, width;
  // Contiguous floats, each of its own type.
  glia_operand_t x;  // [batch, height.input, width.input, groups * in_channels]
  glia_operand_t w;  // [groups * out_channels, height.taps, width.taps, in_channels]
  glia_operand_t y;  // [batch, height.output, width.output, groups * out_channels]
  // Optional: added to each channel of y or x. It has no effect on w.
  glia_operand_t bias;
} glia_convolution_t;

int64_t glia_convolution_workspace(const glia_convolution_t *convolution, int threads);
void glia_convolution_run(const glia_convolution_t *convolution, void *workspace,
                          glia_worker_t *worker);

#endif
