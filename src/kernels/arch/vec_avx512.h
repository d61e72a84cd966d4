// The operations that kernels/simd/vec.h declares, with AVX-512 F, BW, DQ and VL. Only it includes
// this.
#ifndef GLIA_KERNELS_ARCH_VEC_AVX512_H
#define GLIA_KERNELS_ARCH_VEC_AVX512_H

#include <immintrin.h>

GLIA_INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no) {
  return (vec_t)((mask & (ivec_t)yes) | (~mask & (ivec_t)no));
}

GLIA_INLINE bool vec_any(ivec_t mask) {
  return _mm512_movepi32_mask((__m512i)mask) != 0;
}

GLIA_INLINE vec_t vec_max(vec_t a, vec_t b) {
  return _mm512_max_ps(a, b);
}

GLIA_INLINE vec_t vec_min(vec_t a, vec_t b) {
  return _mm512_min_ps(a, b);
}

GLIA_INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
  return _mm512_fmadd_ps(a, b, c);
}

// The intrinsic would need AVX512-BF16 enabled for the whole file.
GLIA_INLINE vec_t vec_fma_pairs(uvec_t a, uvec_t b, vec_t c) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}

// Likewise for AVX512-VNNI.
GLIA_INLINE void vec_add_integer_pairs(ivec_t a, const ivec_t b[2], ivec_t sums[2]) {
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums[0]) : "v"(a), "v"(b[0]));
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums[1]) : "v"(a), "v"(b[1]));
}

GLIA_INLINE vec_t vec_sqrt(vec_t v) {
  return _mm512_sqrt_ps(v);
}

GLIA_INLINE vec_t vec_round(vec_t v) {
  return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

GLIA_INLINE pairs_t vec_multiply_wide(pairs_t a, uint32_t b) {
  return (pairs_t)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

GLIA_INLINE vec_t vec_load_partial(const float *source, int64_t count) {
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
}

GLIA_INLINE void vec_store_partial(float *target, vec_t v, int64_t count) {
  _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), v);
}

GLIA_INLINE uvec_t vec_load_u8(const uint8_t *source) {
  return (uvec_t)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)source));
}

GLIA_INLINE void vec_store_u8(uint8_t *target, uvec_t v) {
  _mm_storeu_si128((__m128i_u *)target, _mm512_cvtepi32_epi8((__m512i)v));
}

GLIA_INLINE uvec_t vec_load_u16(const uint16_t *source) {
  return (uvec_t)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)source));
}

GLIA_INLINE void vec_store_u16(uint16_t *target, uvec_t v) {
  _mm256_storeu_si256((__m256i_u *)target, _mm512_cvtepi32_epi16((__m512i)v));
}

GLIA_INLINE vec_t vec_load_f16(const uint16_t *source) {
  return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)source));
}

GLIA_INLINE void vec_store_f16(uint16_t *target, vec_t v) {
  _mm256_storeu_si256((__m256i_u *)target, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

#endif
