// Conversions from a lane type to any type, left in that type's lane.
//
// C leaves NaN and floats out of range undefined as integers. Here they do on every ISA what
// PyTorch does on x86-64: they become the lowest int64 or int32, and a narrower type keeps the low
// bits.
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"

static inline int64_t to_int64(double x) {
  return (int64_t)(fabs(x) < 0x1p63 ? x : -0x1p63);
}

static inline int32_t to_int32(double x) {
  return (int32_t)(fabs(x) < 0x1p31 ? x : -0x1p31);
}

// X(from, to, lane of to, expression), over the value A.
#define A (a[i])

// clang-format off
#define FROM_FLOAT(X, from)                  \
  X(from, BOOL, BOOL, A != 0)                \
  X(from, I64, I64, to_int64(A))             \
  X(from, I32, I64, to_int32(A))             \
  X(from, I16, I64, (int16_t)to_int32(A))    \
  X(from, I8, I64, (int8_t)to_int64(A))      \
  X(from, U8, I64, (uint8_t)to_int64(A))

#define CASTS(X)                                                      \
  FROM_FLOAT(X, F32) FROM_FLOAT(X, F64)                               \
  X(F32, F32, F32, A) X(F64, F32, F32, A) X(I64, F32, F32, A) X(BOOL, F32, F32, A) \
  X(F32, F64, F64, A) X(F64, F64, F64, A) X(I64, F64, F64, A) X(BOOL, F64, F64, A) \
  X(I64, I64, I64, A) X(BOOL, I64, I64, A)                            \
  X(I64, BOOL, BOOL, A != 0) X(BOOL, BOOL, BOOL, A)                   \
  X(I64, I32, I64, (int32_t)A)                                        \
  X(I64, I16, I64, (int16_t)A)                                        \
  X(I64, I8, I64, (int8_t)A)                                          \
  X(I64, U8, I64, (uint8_t)A)
// clang-format on

#define DEFINE(from, to, lane, expression)                                            \
  static void from##_to_##to(void *out, const void *in, const void *b, const void *c, \
                             int64_t count) {                                         \
    lane_##lane##_t *result = out;                                                    \
    const lane_##from##_t *a = in;                                                    \
    (void)b, (void)c;                                                                 \
    INDEPENDENT                                                                       \
    for (int64_t i = 0; i < count; i++) result[i] = (lane_##lane##_t)(expression);    \
  }
CASTS(DEFINE)  // NOLINT(bugprone-signed-char-misuse,cert-str34-c): int8 is a number here

static void F32_to_BF16(void *out, const void *in, const void *b, const void *c, int64_t count) {
  (void)b, (void)c;
  FOR_VECTORS(0, count, {
    vec_store_up_to(GLIA_F32, out, i, vec_round_to_bf16(vec_load_up_to(GLIA_F32, in, i, n)), n);
  });
}

static void F32_to_F16(void *out, const void *in, const void *b, const void *c, int64_t count) {
  (void)b, (void)c;
  FOR_VECTORS(0, count, {
    uint16_t halves[VEC_LANES];
    vec_store_f16(halves, vec_load_up_to(GLIA_F32, in, i, n));
    vec_store_up_to(GLIA_F32, out, i, vec_load_f16(halves), n);
  });
}

// PyTorch too reaches the 16-bit floats by way of float32, rounding twice.
#define THROUGH_F32(X) X(F64, BF16) X(F64, F16) X(I64, BF16) X(I64, F16)
#define DEFINE_THROUGH_F32(from, to)                                                  \
  static void from##_to_##to(void *out, const void *in, const void *b, const void *c, \
                             int64_t count) {                                         \
    from##_to_F32(out, in, b, c, count);                                              \
    F32_to_##to(out, out, b, c, count);                                               \
  }
THROUGH_F32(DEFINE_THROUGH_F32)

static void install(glia_primitives_t *table) {
#define INSTALL_PAIR(from, to) table->cast[GLIA_##from][GLIA_##to] = from##_to_##to;
#define INSTALL(from, to, ...) INSTALL_PAIR(from, to)
  CASTS(INSTALL)
  THROUGH_F32(INSTALL_PAIR)
  INSTALL_PAIR(F32, BF16)
  INSTALL_PAIR(F32, F16)
  // Every type holds 0 and 1 exactly.
  for (int to = GLIA_LANE_COUNT; to < GLIA_DTYPE_COUNT; to++) {
    table->cast[GLIA_BOOL][to] = table->cast[GLIA_BOOL][glia_dtype_lane((glia_dtype_t)to)];
  }
}

const glia_primitives_part_t GLIA_SIMD(glia_cast_part) = {install};
