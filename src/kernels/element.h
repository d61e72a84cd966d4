// Single elements of a float array whose type is known only at run time.
#ifndef GLIA_KERNELS_ELEMENT_H
#define GLIA_KERNELS_ELEMENT_H

#include "base/dtype.h"

static inline float glia_float_get(glia_dtype_t dtype, const void *array, int64_t index) {
  if (dtype == GLIA_F32) return ((const float *)array)[index];
  uint16_t bits = ((const uint16_t *)array)[index];
  return dtype == GLIA_BF16 ? glia_bf16_to_f32(bits) : glia_f16_to_f32(bits);
}

static inline void glia_float_set(glia_dtype_t dtype, void *array, int64_t index, float value) {
  if (dtype == GLIA_F32) {
    ((float *)array)[index] = value;
  } else {
    ((uint16_t *)array)[index] =
        dtype == GLIA_BF16 ? glia_f32_to_bf16(value) : glia_f32_to_f16(value);
  }
}

#endif
