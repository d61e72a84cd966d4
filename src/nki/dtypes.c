#include "nki/dtypes.h"

#include <math.h>
#include <pthread.h>

#define NAME(id, name, bytes) name,
const char *const glia_nki_dtype_names[GLIA_NKI_DTYPE_COUNT] = {GLIA_NKI_DTYPES(NAME)};

// A signed 8-bit float. `largest` is the code of the largest finite value, and the one after it is
// what an overflow gives.
typedef struct format {
  int fraction_bits, bias;
  uint32_t largest;
  bool has_infinity;
} format_t;

static const format_t e4m3 = {3, 7, 0x77, true};
static const format_t e4m3fn = {3, 7, 0x7e, false};
static const format_t e5m2 = {2, 15, 0x7b, true};

static float decode(format_t format, uint32_t byte) {
  uint32_t code = byte & 0x7fU, one = 1U << format.fraction_bits;
  int exponent = (int)(code / one);
  float value = ldexpf((float)(code % one + (exponent ? one : 0)),
                       (exponent ? exponent : 1) - format.bias - format.fraction_bits);
  if (code > format.largest) {
    value = format.has_infinity && code == format.largest + 1 ? INFINITY : NAN;
  }
  return byte & 0x80U ? -value : value;
}

static inline uint8_t encode(format_t format, float value) {
  uint32_t sign = glia_f32_bits(value) >> 24 & 0x80U, rest = glia_f32_bits(value) & 0x7fffffffU;
  int dropped = 23 - format.fraction_bits;
  uint32_t shift = (uint32_t)(127 - format.bias) << 23, code;
  if (rest > 0x7f800000U) return (uint8_t)(sign | 0x7fU);
  if (rest < shift + (1U << 23)) {
    // Adding a power of two whose last place is the format's leaves the rounded subnormal there.
    uint32_t anchor = shift + ((uint32_t)(dropped + 1) << 23);
    code = glia_f32_bits(glia_f32_from_bits(rest) + glia_f32_from_bits(anchor)) - anchor;
  } else {
    code = (rest - shift + (1U << (dropped - 1)) - 1 + (rest >> dropped & 1U)) >> dropped;
  }
  return (uint8_t)(sign | (code > format.largest ? format.largest + 1 : code));
}

static uint8_t encode_scale(float value) {
  uint32_t bits = glia_f32_bits(value);
  if (bits == 0 || bits >= 0x7f800000U) return 0xff;  // it has no zero, sign or infinity
  if (bits < 0x600000U) return 0;  // nearer to 2^-127, which is subnormal in float32
  return (uint8_t)((bits + 0x400000U) >> 23);
}

static float round_to_tf32(float value) {
  uint32_t bits = glia_f32_bits(value);
  return isnan(value) ? value : glia_f32_from_bits((bits + 0xfffU + (bits >> 13 & 1U)) & ~0x1fffU);
}

static inline int64_t saturate(float value, double low, double high) {
  double x = value < low ? low : value > high ? high : value == value ? value : 0;
  return (int64_t)((x + 0x1.8p52) - 0x1.8p52);  // the sum has no fraction bits left
}

static float byte_values[GLIA_NKI_DTYPE_COUNT][256];

static void fill_byte_values(void) {
  static const float e2m1[8] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  for (uint32_t byte = 0; byte < 256; byte++) {
    byte_values[GLIA_NKI_E4M3][byte] = decode(e4m3, byte);
    byte_values[GLIA_NKI_E4M3FN][byte] = decode(e4m3fn, byte);
    byte_values[GLIA_NKI_E4M3FN_X4][byte] = decode(e4m3fn, byte);
    byte_values[GLIA_NKI_E5M2][byte] = decode(e5m2, byte);
    byte_values[GLIA_NKI_E5M2_X4][byte] = decode(e5m2, byte);
    byte_values[GLIA_NKI_E8M0][byte] = byte == 0xff ? NAN : ldexpf(1, (int)byte - 127);
    byte_values[GLIA_NKI_E2M1_X4][byte] = byte & 8U ? -e2m1[byte & 7U] : e2m1[byte & 7U];
  }
}

const float *glia_nki_byte_values(glia_nki_dtype_t dtype) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)pthread_once(&once, fill_byte_values);
  return byte_values[dtype];
}

#define WIDEN(type, expression)                    \
  for (int64_t i = 0; i < count; i++) {            \
    type x = ((const type *)elements)[i * stride]; \
    out[i] = (float)(expression);                  \
  }                                                \
  return

void glia_nki_widen(glia_nki_dtype_t dtype, float *out, const void *elements, int64_t stride,
                    int64_t count) {
  switch (dtype) {
    case GLIA_NKI_F32:
    case GLIA_NKI_TF32: WIDEN(float, x);
    case GLIA_NKI_BF16: WIDEN(uint16_t, glia_bf16_to_f32(x));
    case GLIA_NKI_F16: WIDEN(uint16_t, glia_f16_to_f32(x));
    case GLIA_NKI_I8: WIDEN(int8_t, x);
    case GLIA_NKI_I16: WIDEN(int16_t, x);
    case GLIA_NKI_I32: WIDEN(int32_t, x);
    case GLIA_NKI_U8: WIDEN(uint8_t, x);
    case GLIA_NKI_U16: WIDEN(uint16_t, x);
    case GLIA_NKI_U32: WIDEN(uint32_t, x);
    case GLIA_NKI_BOOL: WIDEN(uint8_t, x != 0);
    default: break;
  }
  const float *values = glia_nki_byte_values(dtype);
  WIDEN(uint8_t, values[x]);
}

#define NARROW(type, expression)                         \
  for (int64_t i = 0; i < count; i++) {                  \
    float x = values[i];                                 \
    ((type *)elements)[i * stride] = (type)(expression); \
  }                                                      \
  return

void glia_nki_narrow(glia_nki_dtype_t dtype, void *elements, int64_t stride, const float *values,
                     int64_t count) {
  switch (dtype) {
    case GLIA_NKI_F32: NARROW(float, x);
    case GLIA_NKI_TF32: NARROW(float, round_to_tf32(x));
    case GLIA_NKI_BF16: NARROW(uint16_t, glia_f32_to_bf16(x));
    case GLIA_NKI_F16: NARROW(uint16_t, glia_f32_to_f16(x));
    case GLIA_NKI_E4M3: NARROW(uint8_t, encode(e4m3, x));
    case GLIA_NKI_E4M3FN: NARROW(uint8_t, encode(e4m3fn, x));
    case GLIA_NKI_E5M2: NARROW(uint8_t, encode(e5m2, x));
    case GLIA_NKI_E8M0: NARROW(uint8_t, encode_scale(x));
    case GLIA_NKI_I8: NARROW(int8_t, saturate(x, INT8_MIN, INT8_MAX));
    case GLIA_NKI_I16: NARROW(int16_t, saturate(x, INT16_MIN, INT16_MAX));
    case GLIA_NKI_I32: NARROW(int32_t, saturate(x, INT32_MIN, INT32_MAX));
    case GLIA_NKI_U8: NARROW(uint8_t, saturate(x, 0, UINT8_MAX));
    case GLIA_NKI_U16: NARROW(uint16_t, saturate(x, 0, UINT16_MAX));
    case GLIA_NKI_U32: NARROW(uint32_t, saturate(x, 0, UINT32_MAX));
    case GLIA_NKI_BOOL: NARROW(uint8_t, x != 0);
    default: return;
  }
}

uint32_t glia_nki_undefined(glia_nki_dtype_t dtype) {
  if (!glia_nki_is(dtype, GLIA_NKI_INTEGERS)) return UINT32_MAX;  // NaN in every float type
  return dtype == GLIA_NKI_BOOL ? 1 : 4;
}

void glia_nki_fill(glia_nki_dtype_t dtype, void *memory, int64_t bytes, uint32_t bits) {
  int64_t size = glia_nki_size(dtype);
  if (size == 1 || bits == 0 || bits == UINT32_MAX) {
    memset(memory, (uint8_t)bits, (size_t)bytes);
    return;
  }
  // The first element is doubled until it fills a piece that stays in cache.
  enum { PIECE = 4096 };
  uint16_t half = (uint16_t)bits;
  memcpy(memory, size == 2 ? (const void *)&half : &bits, (size_t)size);
  for (int64_t done = size; done < bytes; done += glia_min(done, PIECE)) {
    memcpy((char *)memory + done, memory, (size_t)glia_min(glia_min(done, PIECE), bytes - done));
  }
}
