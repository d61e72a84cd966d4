// Element types, and the scalar conversions of the 16-bit floats.
#ifndef GLIA_BASE_DTYPE_H
#define GLIA_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Arithmetic happens in one of four *lane* types; every other type is widened to its lane when it
// is loaded and narrowed when it is stored. The lane types come first, so that they index tables.
// X(id, name, bytes, lane)
#define GLIA_DTYPES(X)        \
  X(F32, "float32", 4, F32)   \
  X(F64, "float64", 8, F64)   \
  X(I64, "int64", 8, I64)     \
  X(BOOL, "bool", 1, BOOL)    \
  X(BF16, "bfloat16", 2, F32) \
  X(F16, "float16", 2, F32)   \
  X(I32, "int32", 4, I64)     \
  X(I16, "int16", 2, I64)     \
  X(I8, "int8", 1, I64)       \
  X(U8, "uint8", 1, I64)

#define GLIA_DTYPE_ID(id, name, bytes, lane) GLIA_##id,
typedef enum glia_dtype { GLIA_DTYPES(GLIA_DTYPE_ID) GLIA_DTYPE_COUNT } glia_dtype_t;
#undef GLIA_DTYPE_ID

enum { GLIA_LANE_COUNT = GLIA_BOOL + 1 };

static inline int64_t glia_dtype_size(glia_dtype_t dtype) {
#define GLIA_DTYPE_SIZE(id, name, bytes, lane) bytes,
  static const int8_t sizes[] = {GLIA_DTYPES(GLIA_DTYPE_SIZE)};
#undef GLIA_DTYPE_SIZE
  return sizes[dtype];
}

static inline glia_dtype_t glia_dtype_lane(glia_dtype_t dtype) {
#define GLIA_DTYPE_LANE(id, name, bytes, lane) GLIA_##lane,
  static const glia_dtype_t lanes[] = {GLIA_DTYPES(GLIA_DTYPE_LANE)};
#undef GLIA_DTYPE_LANE
  return lanes[dtype];
}

static inline const char *glia_dtype_name(glia_dtype_t dtype) {
#define GLIA_DTYPE_NAME(id, name, bytes, lane) name,
  static const char *const names[] = {GLIA_DTYPES(GLIA_DTYPE_NAME)};
#undef GLIA_DTYPE_NAME
  return names[dtype];
}

static inline bool glia_dtype_is_float(glia_dtype_t dtype) {
  return glia_dtype_lane(dtype) == GLIA_F32 || dtype == GLIA_F64;
}

static inline uint32_t glia_f32_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float glia_f32_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float glia_bf16_to_f32(uint16_t bits) {
  return glia_f32_from_bits((uint32_t)bits << 16);
}

// Rounds to nearest, ties to even. A NaN stays a NaN.
static inline uint16_t glia_f32_to_bf16(float value) {
  uint32_t bits = glia_f32_bits(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0;
  return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

static inline float glia_f16_to_f32(uint16_t bits) {
  uint32_t sign = (uint32_t)(bits & 0x8000U) << 16;
  uint32_t rest = bits & 0x7fffU;
  if (rest >= 0x7c00U) return glia_f32_from_bits(sign | 0x7f800000U | (rest << 13));
  if (rest < 0x0400U) return glia_f32_from_bits(sign | glia_f32_bits((float)rest * 0x1p-24F));
  return glia_f32_from_bits(sign | ((rest << 13) + (112U << 23)));
}

// Rounds to nearest, ties to even; from 65520 up that is infinity. A NaN stays a NaN.
static inline uint16_t glia_f32_to_f16(float value) {
  uint32_t sign = (glia_f32_bits(value) >> 16) & 0x8000U;
  uint32_t rest = glia_f32_bits(value) & 0x7fffffffU;
  if (rest > 0x7f800000U) return (uint16_t)(sign | 0x7e00U);
  if (rest >= 0x477ff000U) return (uint16_t)(sign | 0x7c00U);
  // Adding 0.5 leaves a subnormal's rounded mantissa in the low bits.
  if (rest < 0x38800000U) {
    return (uint16_t)(sign | (glia_f32_bits(glia_f32_from_bits(rest) + 0.5F) - 0x3f000000U));
  }
  return (uint16_t)(sign | ((rest - (112U << 23) + 0xfffU + ((rest >> 13) & 1U)) >> 13));
}

#endif
