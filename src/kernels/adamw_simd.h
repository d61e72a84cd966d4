// What the portable side of AdamW asks of each ISA.
#ifndef GLIA_KERNELS_ADAMW_SIMD_H
#define GLIA_KERNELS_ADAMW_SIMD_H

#include "kernels/adamw.h"

typedef struct glia_adamw_simd {
  void (*run)(const glia_adamw_t *update, glia_range_t elements);
} glia_adamw_simd_t;

#endif
