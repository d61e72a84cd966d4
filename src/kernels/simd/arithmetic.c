// The element-wise functions that are one scalar expression: arithmetic, logic and comparisons on
// every lane, and libm for float64. Each is a plain loop, which the compiler vectorizes where the
// ISA has the operation.
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"

// Integers wrap, so they are computed without a sign.
#define U(value) ((uint64_t)(value))

static inline int64_t divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? (int64_t)-U(a) : a / b;
}

static inline int64_t modulo(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

static inline bool rounded_up(int64_t a, int64_t b) {
  return modulo(a, b) != 0 && (a < 0) != (b < 0);
}

static inline int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  if (exponent < 0) return exponent % 2 ? base : 1;
  uint64_t result = 1, factor = U(base);
  for (; exponent > 0; exponent /= 2, factor *= factor) {
    if (exponent % 2) result *= factor;
  }
  return (int64_t)result;
}

// For quotients below 2^28 every step here is exact in float64, and many times faster than libm.
static inline float fmod_F32(float a, float b) {
  double quotient = (double)a / b;
  if (!(fabs(quotient) < 0x1p28 && fabsf(b) < INFINITY)) return fmodf(a, b);
  return copysignf((float)(a - (double)(int32_t)quotient * b), a);
}

static inline double fmod_F64(double a, double b) {
  return fmod(a, b);
}

// Python's % and //. The quotient comes from the remainder, since a / b may round up to a whole.
#define PYTHON_DIVISION(lane)                                                            \
  static inline lane_##lane##_t remainder_##lane(lane_##lane##_t a, lane_##lane##_t b) { \
    lane_##lane##_t rest = fmod_##lane(a, b);                                            \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                         \
  }                                                                                      \
  static inline lane_##lane##_t floor_div_##lane(lane_##lane##_t a, lane_##lane##_t b) { \
    if (b == 0) return a / b;                                                            \
    lane_##lane##_t rest = fmod_##lane(a, b), quotient = (a - rest) / b;                 \
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;                               \
    if (quotient == 0) return (lane_##lane##_t)copysign(0, a / b);                       \
    lane_##lane##_t whole = (lane_##lane##_t)floor(quotient);                            \
    return quotient - whole > 0.5F ? whole + 1 : whole;                                  \
  }
PYTHON_DIVISION(F32)
PYTHON_DIVISION(F64)

static inline double logistic(double x) {
  return 1 / (1 + exp(-x));
}

static inline double silu_slope(double x) {
  double gate = logistic(x);
  return gate * (1 + x * (1 - gate));
}

static inline double normal_cdf(double x) {
  return 0.5 * erfc(-x * M_SQRT1_2);
}

static inline double gelu_slope(double x) {
  return normal_cdf(x) + x * exp(-0.5 * x * x) * (0.5 * M_2_SQRTPI * M_SQRT1_2);
}

static inline double tanh_gate(double x) {
  return logistic(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

static inline double gelu_tanh_slope(double x) {
  double gate = tanh_gate(x);
  return gate + x * gate * (1 - gate) * (M_2_SQRTPI * M_SQRT2 * (1 + 3 * 0.044715 * x * x));
}

// X(function, lane, lane of the result, lane of c, expression), over the values A, B and C.
#define A (a[i])
#define B (b[i])
#define C (c[i])

// Both choices are read first, so that choosing needs no branch.
#define CHOOSE(lane)                                                                            \
  GLIA_INLINE lane_##lane##_t choose_##lane(bool first, lane_##lane##_t a, lane_##lane##_t b) { \
    return first ? a : b;                                                                       \
  }
CHOOSE(F32)
CHOOSE(F64)
CHOOSE(I64)
CHOOSE(BOOL)

// clang-format off
#define ON_ANY(X, lane)           \
  X(EQ, lane, BOOL, lane, A == B) \
  X(NE, lane, BOOL, lane, A != B) \
  X(LT, lane, BOOL, lane, A < B)  \
  X(LE, lane, BOOL, lane, A <= B) \
  X(SELECT, lane, lane, BOOL, choose_##lane(C, A, B))

#define ON_FLOAT(X, lane)                                \
  X(FLOOR_DIV, lane, lane, lane, floor_div_##lane(A, B)) \
  X(FMOD, lane, lane, lane, fmod_##lane(A, B))           \
  X(REMAINDER, lane, lane, lane, remainder_##lane(A, B))

#define ON_BITS(X, lane)                  \
  X(AND, lane, lane, lane, A & B)         \
  X(OR, lane, lane, lane, A | B)          \
  X(XOR, lane, lane, lane, A ^ B)         \
  X(MAX, lane, lane, lane, A < B ? B : A) \
  X(MIN, lane, lane, lane, B < A ? B : A)

#define F64(X, function, expression) X(function, F64, F64, F64, expression)
#define I64(X, function, expression) X(function, I64, I64, I64, expression)

#define FUNCTIONS(X)                                                       \
  ON_ANY(X, F32) ON_ANY(X, F64) ON_ANY(X, I64) ON_ANY(X, BOOL)             \
  ON_FLOAT(X, F32) ON_FLOAT(X, F64)                                        \
  ON_BITS(X, I64) ON_BITS(X, BOOL)                                         \
  X(NOT, BOOL, BOOL, BOOL, A ^ 1)                                          \
  I64(X, NOT, ~A)                                                          \
  I64(X, NEG, -U(A))                                                       \
  I64(X, ABS, A < 0 ? -U(A) : U(A))                                        \
  I64(X, ADD, U(A) + U(B))                                                 \
  I64(X, SUB, U(A) - U(B))                                                 \
  I64(X, MUL, U(A) * U(B))                                                 \
  I64(X, FMA, U(A) * U(B) + U(C))                                          \
  I64(X, DIV, divide(A, B))                                                \
  I64(X, FLOOR_DIV, divide(A, B) - rounded_up(A, B))                       \
  I64(X, FMOD, modulo(A, B))                                               \
  I64(X, REMAINDER, modulo(A, B) + (rounded_up(A, B) ? B : 0))             \
  I64(X, POW, power(A, B))                                                 \
  I64(X, SHIFT_LEFT, U(B) < 64 ? U(A) << B : 0)                            \
  I64(X, SHIFT_RIGHT, A >> (U(B) < 64 ? B : 63))                           \
  F64(X, NEG, -A)                                                          \
  F64(X, ABS, fabs(A))                                                     \
  F64(X, FLOOR, floor(A))                                                  \
  F64(X, CEIL, ceil(A))                                                    \
  F64(X, TRUNC, trunc(A))                                                  \
  F64(X, ROUND, nearbyint(A))                                              \
  F64(X, SQRT, sqrt(A))                                                    \
  F64(X, RSQRT, 1 / sqrt(A))                                               \
  F64(X, EXP, exp(A))                                                      \
  F64(X, EXPM1, expm1(A))                                                  \
  F64(X, LOG, log(A))                                                      \
  F64(X, LOG1P, log1p(A))                                                  \
  F64(X, SIN, sin(A))                                                      \
  F64(X, COS, cos(A))                                                      \
  F64(X, TANH, tanh(A))                                                    \
  F64(X, ERF, erf(A))                                                      \
  F64(X, SIGMOID, logistic(A))                                             \
  F64(X, SILU, A / (1 + exp(-A)))                                          \
  F64(X, GELU, A * normal_cdf(A))                                          \
  F64(X, GELU_TANH, A * tanh_gate(A))                                      \
  F64(X, SILU_GRAD, A * silu_slope(B))                                     \
  F64(X, GELU_GRAD, A * gelu_slope(B))                                     \
  F64(X, GELU_TANH_GRAD, A * gelu_tanh_slope(B))                           \
  F64(X, ADD, A + B)                                                       \
  F64(X, SUB, A - B)                                                       \
  F64(X, MUL, A * B)                                                       \
  F64(X, DIV, A / B)                                                       \
  F64(X, POW, pow(A, B))                                                   \
  F64(X, MAX, choose_F64((A >= B) | (isnan(A) != 0), A, B))                \
  F64(X, MIN, choose_F64((A <= B) | (isnan(A) != 0), A, B))                \
  F64(X, FMA, A * B + C)                                                   \
  F64(X, LERP, (fabs(C) < 0.5 ? C : C - 1) * (B - A) + choose_F64(fabs(C) < 0.5, A, B))
// clang-format on

#define DEFINE(function, lane, result_lane, c_lane, expression)                           \
  static void function##_##lane(void *out, const void *first, const void *second,         \
                                const void *third, int64_t count) {                       \
    lane_##result_lane##_t *result = out;                                                 \
    const lane_##lane##_t *a = first, *b = second;                                        \
    const lane_##c_lane##_t *c = third;                                                   \
    (void)b, (void)c;                                                                     \
    INDEPENDENT                                                                           \
    for (int64_t i = 0; i < count; i++) result[i] = (lane_##result_lane##_t)(expression); \
  }
FUNCTIONS(DEFINE)

static void install(glia_primitives_t *table) {
#define INSTALL(id, lane, ...) table->function[GLIA_FN_##id][GLIA_##lane] = id##_##lane;
  FUNCTIONS(INSTALL)
}

const glia_primitives_part_t GLIA_SIMD(glia_arithmetic_part) = {install};
