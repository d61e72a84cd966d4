// The operations that kernels/simd/vec.h declares, with AArch64's NEON. Only it includes this.
#ifndef GLIA_KERNELS_ARCH_VEC_NEON_H
#define GLIA_KERNELS_ARCH_VEC_NEON_H

#include <arm_neon.h>

GLIA_INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no) {
  return (vec_t)vbslq_f32((uint32x4_t)mask, (float32x4_t)yes, (float32x4_t)no);
}

GLIA_INLINE bool vec_any(ivec_t mask) {
  return vmaxvq_u32((uint32x4_t)mask) != 0;
}

GLIA_INLINE vec_t vec_max(vec_t a, vec_t b) {
  return vec_select(a > b, a, b);
}

GLIA_INLINE vec_t vec_min(vec_t a, vec_t b) {
  return vec_select(a < b, a, b);
}

GLIA_INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
  return (vec_t)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

GLIA_INLINE vec_t vec_sqrt(vec_t v) {
  return (vec_t)vsqrtq_f32((float32x4_t)v);
}

GLIA_INLINE vec_t vec_round(vec_t v) {
  return (vec_t)vrndnq_f32((float32x4_t)v);
}

GLIA_INLINE pairs_t vec_multiply_wide(pairs_t a, uint32_t b) {
  return (pairs_t)vmull_n_u32(vmovn_u64((uint64x2_t)a), b);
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
  uint32_t bytes;
  memcpy(&bytes, source, sizeof bytes);
  return (uvec_t)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

GLIA_INLINE void vec_store_u8(uint8_t *target, uvec_t v) {
  uint16x4_t words = vmovn_u32((uint32x4_t)v);
  uint8x8_t bytes = vmovn_u16(vcombine_u16(words, words));
  memcpy(target, &bytes, VEC_LANES);
}

GLIA_INLINE uvec_t vec_load_u16(const uint16_t *source) {
  return (uvec_t)vmovl_u16(vld1_u16(source));
}

GLIA_INLINE void vec_store_u16(uint16_t *target, uvec_t v) {
  vst1_u16(target, vmovn_u32((uint32x4_t)v));
}

GLIA_INLINE vec_t vec_load_f16(const uint16_t *source) {
  return (vec_t)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
}

GLIA_INLINE void vec_store_f16(uint16_t *target, vec_t v) {
  vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v)));
}

#endif
