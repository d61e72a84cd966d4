// The operations that kernels/simd/vec.h declares, in portable code, for any width. Only it
// includes this.
#ifndef GLIA_KERNELS_ARCH_VEC_PORTABLE_H
#define GLIA_KERNELS_ARCH_VEC_PORTABLE_H

typedef uint8_t vec_bytes_t __attribute__((vector_size(VEC_LANES)));
typedef uint16_t vec_words_t __attribute__((vector_size(2 * VEC_LANES)));

// Out of line: they are long, and every loop over a type chosen at run time would hold a copy.
__attribute__((noinline, unused)) static void vec_widen_f16(float *target, const uint16_t *source) {
  for (int i = 0; i < VEC_LANES; i++) target[i] = glia_f16_to_f32(source[i]);
}

__attribute__((noinline, unused)) static void vec_narrow_f16(uint16_t *target,
                                                             const float *source) {
  for (int i = 0; i < VEC_LANES; i++) target[i] = glia_f32_to_f16(source[i]);
}

GLIA_INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no) {
  return (vec_t)((mask & (ivec_t)yes) | (~mask & (ivec_t)no));
}

GLIA_INLINE bool vec_any(ivec_t mask) {
  uint64_t any = 0;
  for (int i = 0; i < VEC_LANES / 2; i++) any |= ((pairs_t)mask)[i];
  return any != 0;
}

GLIA_INLINE vec_t vec_max(vec_t a, vec_t b) {
  return vec_select(a > b, a, b);
}

GLIA_INLINE vec_t vec_min(vec_t a, vec_t b) {
  return vec_select(a < b, a, b);
}

GLIA_INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
  return a * b + c;
}

#if GLIA_VECTOR_BYTES == 64
GLIA_INLINE vec_t vec_fma_pairs(uvec_t a, uvec_t b, vec_t c) {
  c = vec_fma((vec_t)(a & 0xffff0000U), (vec_t)(b & 0xffff0000U), c);
  return vec_fma((vec_t)(a << 16), (vec_t)(b << 16), c);
}
#endif

#if GLIA_VECTOR_BYTES >= 32
GLIA_INLINE void vec_add_integer_pairs(ivec_t a, const ivec_t b[2], ivec_t sums[2]) {
  for (int i = 0; i < 2; i++) {
    ivec_t a_low = (ivec_t)((uvec_t)a << 16) >> 16, b_low = (ivec_t)((uvec_t)b[i] << 16) >> 16;
    sums[i] += a_low * b_low + (a >> 16) * (b[i] >> 16);
  }
}
#endif

GLIA_INLINE vec_t vec_sqrt(vec_t v) {
  for (int i = 0; i < VEC_LANES; i++) v[i] = sqrtf(v[i]);
  return v;
}

GLIA_INLINE vec_t vec_round(vec_t v) {
  // From 2^23 up every float is whole, so adding that much rounds the fraction away.
  uvec_t sign = (uvec_t)v & 0x80000000U;
  vec_t magnitude = (vec_t)((uvec_t)v ^ sign);
  vec_t rounded = (magnitude + 0x1p23F) - 0x1p23F;
  return vec_select(magnitude < 0x1p23F, (vec_t)((uvec_t)rounded | sign), v);
}

GLIA_INLINE pairs_t vec_multiply_wide(pairs_t a, uint32_t b) {
  return (a & 0xffffffffU) * b;
}

GLIA_INLINE vec_t vec_load_partial(const float *source, int64_t count) {
  float padded[VEC_LANES] = {0};
  vec_copy_few(padded, source, count, sizeof *source);
  return vec_load(padded);
}

GLIA_INLINE void vec_store_partial(float *target, vec_t v, int64_t count) {
  vec_copy_few(target, &v, count, sizeof *target);
}

GLIA_INLINE uvec_t vec_load_u8(const uint8_t *source) {
  vec_bytes_t bytes;
  memcpy(&bytes, source, sizeof bytes);
  return __builtin_convertvector(bytes, uvec_t);
}

GLIA_INLINE void vec_store_u8(uint8_t *target, uvec_t v) {
  vec_bytes_t bytes = __builtin_convertvector(v, vec_bytes_t);
  memcpy(target, &bytes, sizeof bytes);
}

GLIA_INLINE uvec_t vec_load_u16(const uint16_t *source) {
  vec_words_t words;
  memcpy(&words, source, sizeof words);
  return __builtin_convertvector(words, uvec_t);
}

GLIA_INLINE void vec_store_u16(uint16_t *target, uvec_t v) {
  vec_words_t words = __builtin_convertvector(v, vec_words_t);
  memcpy(target, &words, sizeof words);
}

GLIA_INLINE vec_t vec_load_f16(const uint16_t *source) {
  float values[VEC_LANES];
  vec_widen_f16(values, source);
  return vec_load(values);
}

GLIA_INLINE void vec_store_f16(uint16_t *target, vec_t v) {
  float values[VEC_LANES];
  vec_store(values, v);
  vec_narrow_f16(target, values);
}

#endif
