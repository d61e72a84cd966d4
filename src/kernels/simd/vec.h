// The vector type that kernels are written over. Its width and the number of registers come from
// the build (GLIA_VECTOR_BYTES, GLIA_VECTOR_REGISTERS), once per ISA.
//
// Arithmetic and comparisons are the compiler's own operators. The few operations that those cannot
// spell well are declared first and defined by one header of kernels/arch/; the rest builds on
// them. Nothing needs alignment.
#ifndef GLIA_KERNELS_SIMD_VEC_H
#define GLIA_KERNELS_SIMD_VEC_H

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/isa.h"
#include "base/util.h"

#define GLIA_INLINE static inline __attribute__((always_inline))

enum { VEC_LANES = GLIA_VECTOR_BYTES / 4 };

typedef float vec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));
typedef int32_t ivec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));  // comparisons give 0 or -1
typedef uint32_t uvec_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));
typedef uint64_t pairs_t __attribute__((vector_size(GLIA_VECTOR_BYTES)));  // VEC_LANES / 2 of them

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

// 0, 1, 2, ...
GLIA_INLINE ivec_t vec_iota(void) {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  ivec_t v;
  memcpy(&v, numbers, sizeof v);
  return v;
}

// The mask of the first `count` lanes.
GLIA_INLINE ivec_t vec_first_lanes(int64_t count) {
  return vec_iota() < (int32_t)count;
}

// Copies count < VEC_LANES elements without a call, which would spill the caller's registers.
GLIA_INLINE void vec_copy_few(void *target, const void *source, int64_t count, size_t size) {
  size_t done = 0;
#pragma GCC unroll 4
  for (size_t piece = VEC_LANES / 2; piece > 0; piece /= 2) {
    if (!((size_t)count & piece)) continue;
    memcpy((char *)target + done, (const char *)source + done, piece * size);
    done += piece * size;
  }
}

// What each header of kernels/arch/ defines. A mask has 0 or -1 in every lane.

GLIA_INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no);
GLIA_INLINE bool vec_any(ivec_t mask);
GLIA_INLINE vec_t vec_max(vec_t a, vec_t b);           // a > b ? a : b, so b if either is NaN
GLIA_INLINE vec_t vec_min(vec_t a, vec_t b);           // a < b ? a : b, so b if either is NaN
GLIA_INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c);  // a * b + c, rounded once where the ISA can
// c plus the products of the two bfloat16 in each lane. It may take subnormal numbers for zero.
// Only ISAs with 64 bytes define it, and glia_isa_multiplies_pairs tells whether it runs.
#if GLIA_VECTOR_BYTES == 64
GLIA_INLINE vec_t vec_fma_pairs(uvec_t a, uvec_t b, vec_t c);
#endif
// Adds to sums[i] the products of the two int16 in each lane of a and b[i], for i = 0 and 1. Only
// ISAs with 32 bytes or more define it, and glia_isa_multiplies_integer_pairs tells whether it
// runs.
#if GLIA_VECTOR_BYTES >= 32
GLIA_INLINE void vec_add_integer_pairs(ivec_t a, const ivec_t b[2], ivec_t sums[2]);
#endif
GLIA_INLINE vec_t vec_sqrt(vec_t v);
GLIA_INLINE vec_t vec_round(vec_t v);  // ties to even
// The full products of the low halves of each pair.
GLIA_INLINE pairs_t vec_multiply_wide(pairs_t a, uint32_t b);
// These touch only 0 <= count < VEC_LANES elements. The other lanes load as zero.
GLIA_INLINE vec_t vec_load_partial(const float *source, int64_t count);
GLIA_INLINE void vec_store_partial(float *target, vec_t v, int64_t count);
// Loads extend with zeros; a stored lane must fit the narrow type.
GLIA_INLINE uvec_t vec_load_u8(const uint8_t *source);
GLIA_INLINE void vec_store_u8(uint8_t *target, uvec_t v);
GLIA_INLINE uvec_t vec_load_u16(const uint16_t *source);
GLIA_INLINE void vec_store_u16(uint16_t *target, uvec_t v);
GLIA_INLINE vec_t vec_load_f16(const uint16_t *source);
GLIA_INLINE void vec_store_f16(uint16_t *target,
                               vec_t v);  // as glia_f32_to_f16, but for NaN's bits

#if GLIA_VECTOR_BYTES == 64 && defined(__AVX512BW__) && defined(__AVX512DQ__)
#include "kernels/arch/vec_avx512.h"
#elif GLIA_VECTOR_BYTES == 32 && defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include "kernels/arch/vec_avx2.h"
#elif GLIA_VECTOR_BYTES == 16 && GLIA_VECTOR_REGISTERS == 32 && defined(__aarch64__)
#include "kernels/arch/vec_neon.h"
#else
#include "kernels/arch/vec_portable.h"
#endif

GLIA_INLINE vec_t vec_abs(vec_t v) {
  return (vec_t)((uvec_t)v & 0x7fffffffU);
}

GLIA_INLINE vec_t vec_copy_sign(vec_t magnitude, vec_t sign) {
  return (vec_t)((uvec_t)vec_abs(magnitude) | ((uvec_t)sign & 0x80000000U));
}

// mask ? v : 0
GLIA_INLINE vec_t vec_keep(ivec_t mask, vec_t v) {
  return (vec_t)(mask & (ivec_t)v);
}

GLIA_INLINE ivec_t vec_is_nan(vec_t v) {
  return v != v;  // NOLINT(misc-redundant-expression)
}

// The even lanes of `low`, and then the odd lanes of `high`.
GLIA_INLINE vec_t vec_alternate(vec_t low, vec_t high) {
#ifdef __clang__
  vec_t result = low;
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES / 2; i++) {
    result[i] = low[2 * i];
    result[VEC_LANES / 2 + i] = high[2 * i + 1];
  }
  return result;
#else
  return __builtin_shuffle(low, high, 2 * vec_iota() + ((vec_iota() >= VEC_LANES / 2) & 1));
#endif
}

// Lane i gets lane i ^ distance. `distance` is a constant.
GLIA_INLINE vec_t vec_exchange(vec_t v, int distance) {
#ifdef __clang__
  vec_t result = v;
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES; i++) result[i] = v[i ^ distance];
  return result;
#else
  return __builtin_shuffle(v, vec_iota() ^ distance);
#endif
}

GLIA_INLINE float vec_reduce_sum(vec_t v) {
  if (VEC_LANES > 8) v += vec_exchange(v, 8 % VEC_LANES);
  if (VEC_LANES > 4) v += vec_exchange(v, 4 % VEC_LANES);
  v += vec_exchange(v, 2);
  return v[0] + v[1];
}

// A NaN may or may not come through.
GLIA_INLINE float vec_reduce_max(vec_t v) {
  if (VEC_LANES > 8) v = vec_max(v, vec_exchange(v, 8 % VEC_LANES));
  if (VEC_LANES > 4) v = vec_max(v, vec_exchange(v, 4 % VEC_LANES));
  v = vec_max(v, vec_exchange(v, 2));
  return v[0] > v[1] ? v[0] : v[1];
}

// The nearest bfloat16, as glia_f32_to_bf16 finds it.
GLIA_INLINE vec_t vec_round_to_bf16(vec_t v) {
  uvec_t bits = (uvec_t)v;
  bits = (bits + 0x7fffU + ((bits >> 16) & 1U)) & 0xffff0000U;
  return vec_select(vec_is_nan(v), vec_splat(NAN), (vec_t)bits);
}

GLIA_INLINE vec_t vec_load_bf16(const uint16_t *source) {
  return (vec_t)(vec_load_u16(source) << 16);
}

GLIA_INLINE void vec_store_bf16(uint16_t *target, vec_t v) {
  vec_store_u16(target, (uvec_t)vec_round_to_bf16(v) >> 16);
}

// Loads from array[index] on, where `dtype` is float32, bfloat16 or float16. A constant `dtype`
// costs nothing, and another a well-predicted branch.
GLIA_INLINE vec_t vec_load_as(glia_dtype_t dtype, const void *array, int64_t index) {
  if (dtype == GLIA_F32) return vec_load((const float *)array + index);
  const uint16_t *source = (const uint16_t *)array + index;
  return dtype == GLIA_BF16 ? vec_load_bf16(source) : vec_load_f16(source);
}

GLIA_INLINE void vec_store_as(glia_dtype_t dtype, void *array, int64_t index, vec_t v) {
  if (dtype == GLIA_F32) {
    vec_store((float *)array + index, v);
  } else if (dtype == GLIA_BF16) {
    vec_store_bf16((uint16_t *)array + index, v);
  } else {
    vec_store_f16((uint16_t *)array + index, v);
  }
}

// Touches only the first min(count, VEC_LANES) >= 0 elements. The other lanes load as zero.
GLIA_INLINE vec_t vec_load_up_to(glia_dtype_t dtype, const void *array, int64_t index,
                                 int64_t count) {
  if (__builtin_expect(count >= VEC_LANES, 1)) return vec_load_as(dtype, array, index);
  if (dtype == GLIA_F32) return vec_load_partial((const float *)array + index, count);
  uint16_t padded[VEC_LANES] = {0};
  vec_copy_few(padded, (const uint16_t *)array + index, count, sizeof *padded);
  return vec_load_as(dtype, padded, 0);
}

GLIA_INLINE void vec_store_up_to(glia_dtype_t dtype, void *array, int64_t index, vec_t v,
                                 int64_t count) {
  if (__builtin_expect(count >= VEC_LANES, 1)) {
    vec_store_as(dtype, array, index, v);
  } else if (dtype == GLIA_F32) {
    vec_store_partial((float *)array + index, v, count);
  } else {
    uint16_t padded[VEC_LANES];
    vec_store_as(dtype, padded, 0, v);
    vec_copy_few((uint16_t *)array + index, padded, count, sizeof *padded);
  }
}

#endif
