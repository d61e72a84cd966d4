// The table of primitives is filled in parts, each by one file of kernels/simd/.
#ifndef GLIA_KERNELS_PRIMITIVES_PARTS_H
#define GLIA_KERNELS_PRIMITIVES_PARTS_H

#include "kernels/primitives.h"

typedef struct glia_primitives_part {
  void (*install)(glia_primitives_t *table);
} glia_primitives_part_t;

#endif
