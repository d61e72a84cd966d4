// Convolution with a 3 x 3 filter and stride 1, by Winograd's F(2 x 2, 3 x 3): 16 multiplications
// for a square of four pixels in place of 36.
//
// It mixes the pixels of a 3 x 3 window before it weights them, so its error follows the window's
// largest pixel times the filter's largest tap, not the terms of the plain sum. A pixel under a tap
// of 0 leaves its rounding error in the result, and an infinity may turn into NaN. Ruling that out
// from the data would cost what the method saves, so only a script that offers accuracy gets it.
#ifndef GLIA_LOWER_WINOGRAD_H
#define GLIA_LOWER_WINOGRAD_H

#include "lower/builder.h"

// The operands of graph/instruction.h's convolutions, with one group and any strides.
typedef struct glia_winograd {
  glia_view_t x, w, y, bias;
  int64_t padding[2];
} glia_winograd_t;

// Whether it applies to these shapes, and is faster.
bool glia_winograd_pays(const glia_winograd_t *c);

// Does the work of one of the three convolution instructions.
void glia_build_winograd(glia_builder_t *b, glia_opcode_t opcode, const glia_winograd_t *c);

#endif
