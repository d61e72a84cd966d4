// The vector type that kernels are written over. Its width and the number of registers come from
// the build (GLIA_VECTOR_BYTES, GLIA_VECTOR_REGISTERS), once per ISA.
#ifndef GLIA_KERNELS_SIMD_VEC_H
#define GLIA_KERNELS_SIMD_VEC_H

#include <string.h>

#include "base/dtype.h"
#include "base/isa.h"
#include "base/util.h"

#define GLIA_INLINE static inline __attribute__((always_inline))

enum { VEC_LANES = GLIA_VECTOR_BYTES / 4 };

typedef float vec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));
typedef int32_t ivec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));  // comparisons give 0 or -1
typedef uint32_t uvec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));

GLIA_INLINE vec_t vec_load(const float *source) {
  vec_t v;
  memcpy(&v, source, sizeof v);
  return v;
}

GLIA_INLINE void vec_store(float *target, vec_t v) {
  memcpy(target, &v, sizeof v);
}

GLIA_INLINE vec_t vec_splat(float value) {
  return value - (vec_t){0};  // subtracting keeps the sign of -0, and compiles to a broadcast
}

#endif
