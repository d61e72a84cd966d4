// The operations that kernels/simd/vec.h declares, with AVX2, FMA and F16C. Only it includes this.
#ifndef GLIA_KERNELS_ARCH_VEC_AVX2_H
#define GLIA_KERNELS_ARCH_VEC_AVX2_H

#include <immintrin.h>

GLIA_INLINE __m128i vec_narrow(uvec_t v) {
  return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v),
                          _mm256_extracti128_si256((__m256i)v, 1));
}

GLIA_INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no) {
  return _mm256_blendv_ps(no, yes, (vec_t)mask);
}

GLIA_INLINE bool vec_any(ivec_t mask) {
  return _mm256_movemask_ps((vec_t)mask) != 0;
}

GLIA_INLINE vec_t vec_max(vec_t a, vec_t b) {
  return _mm256_max_ps(a, b);
}

GLIA_INLINE vec_t vec_min(vec_t a, vec_t b) {
  return _mm256_min_ps(a, b);
}

GLIA_INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
  return _mm256_fmadd_ps(a, b, c);
}

// With intrinsics, GCC runs out of registers. And in this order Zen 3 spreads the four best.
GLIA_INLINE void vec_add_integer_pairs(ivec_t a, const ivec_t b[2], ivec_t sums[2]) {
  ivec_t first;
  __asm__("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
          : "+x"(sums[0]), "+x"(sums[1]), "+x"(a), "=&x"(first)
          : "x"(b[0]), "x"(b[1]));
}

GLIA_INLINE vec_t vec_sqrt(vec_t v) {
  return _mm256_sqrt_ps(v);
}

GLIA_INLINE vec_t vec_round(vec_t v) {
  return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

GLIA_INLINE pairs_t vec_multiply_wide(pairs_t a, uint32_t b) {
  return (pairs_t)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
}

GLIA_INLINE vec_t vec_load_partial(const float *source, int64_t count) {
  return _mm256_maskload_ps(source, (__m256i)vec_first_lanes(count));
}

GLIA_INLINE void vec_store_partial(float *target, vec_t v, int64_t count) {
  _mm256_maskstore_ps(target, (__m256i)vec_first_lanes(count), v);
}

GLIA_INLINE uvec_t vec_load_u8(const uint8_t *source) {
  return (uvec_t)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)source));
}

GLIA_INLINE void vec_store_u8(uint8_t *target, uvec_t v) {
  __m128i words = vec_narrow(v);
  _mm_storel_epi64((__m128i_u *)target, _mm_packus_epi16(words, words));
}

GLIA_INLINE uvec_t vec_load_u16(const uint16_t *source) {
  return (uvec_t)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)source));
}

GLIA_INLINE void vec_store_u16(uint16_t *target, uvec_t v) {
  _mm_storeu_si128((__m128i_u *)target, vec_narrow(v));
}

GLIA_INLINE vec_t vec_load_f16(const uint16_t *source) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)source));
}

GLIA_INLINE void vec_store_f16(uint16_t *target, vec_t v) {
  _mm_storeu_si128((__m128i_u *)target, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

#endif
