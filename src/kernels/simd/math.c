// The element-wise functions from float32 to float32, written over vectors.
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/vec_activations.h"

GLIA_INLINE vec_t lerp(vec_t start, vec_t end, vec_t weight) {
  ivec_t near_start = vec_abs(weight) < 0.5F;
  return vec_fma(vec_select(near_start, weight, weight - 1), end - start,
                 vec_select(near_start, start, end));
}

// Adds a random fraction of a step to the magnitude, and cuts off the `dropped` low bits.
GLIA_INLINE vec_t dither(vec_t x, vec_t uniform, int dropped) {
  uvec_t noise = (uvec_t) __builtin_convertvector(uniform * (float)(1 << dropped), ivec_t);
  return vec_select(vec_abs(x) < INFINITY, (vec_t)(((uvec_t)x + noise) >> dropped << dropped), x);
}

// Float16's subnormals are the multiples of 2^-24.
GLIA_INLINE vec_t dither_f16(vec_t x, vec_t uniform) {
  vec_t steps = vec_abs(x) * 0x1p24F, whole = vec_floor(steps);
  vec_t tiny = (whole + vec_keep(uniform < steps - whole, vec_splat(1))) * 0x1p-24F;
  return vec_select(vec_abs(x) < 0x1p-14F, vec_copy_sign(tiny, x), dither(x, uniform, 13));
}

// X(function, expression), over the vectors A, B and C.
#define A vec_load_up_to(GLIA_F32, a, i, n)
#define B vec_load_up_to(GLIA_F32, b, i, n)
#define C vec_load_up_to(GLIA_F32, c, i, n)

// clang-format off
#define SHORT_FUNCTIONS(X)                           \
  X(NEG, -A)                                         \
  X(ABS, vec_abs(A))                                 \
  X(ADD, A + B)                                      \
  X(SUB, A - B)                                      \
  X(MUL, A * B)                                      \
  X(FMA, vec_fma(A, B, C))                           \
  X(MAX, vec_select(vec_is_nan(B), B, vec_max(B, A))) \
  X(MIN, vec_select(vec_is_nan(B), B, vec_min(B, A)))

#define LONG_FUNCTIONS(X)                   \
  X(FLOOR, vec_floor(A))                    \
  X(CEIL, vec_ceil(A))                      \
  X(TRUNC, vec_trunc(A))                    \
  X(ROUND, vec_round(A))                    \
  X(DIV, A / B)                             \
  X(SQRT, vec_sqrt(A))                      \
  X(RSQRT, 1 / vec_sqrt(A))                 \
  X(LERP, lerp(A, B, C))                    \
  X(DITHER_BF16, dither(A, B, 16))          \
  X(DITHER_F16, dither_f16(A, B))           \
  X(EXP, vec_exp(A))                        \
  X(EXPM1, vec_expm1(A))                    \
  X(LOG, vec_log(A))                        \
  X(LOG1P, vec_log1p(A))                    \
  X(SIN, vec_sin(A))                        \
  X(COS, vec_cos(A))                        \
  X(TANH, vec_tanh(A))                      \
  X(ERF, vec_erf(A))                        \
  X(POW, vec_pow(A, B))                     \
  X(SIGMOID, vec_sigmoid(A))                \
  X(SILU, vec_silu(A))                      \
  X(GELU, vec_gelu(A))                      \
  X(GELU_TANH, vec_gelu_tanh(A))            \
  X(SILU_GRAD, vec_silu_grad(A, B))         \
  X(GELU_GRAD, vec_gelu_grad(A, B))         \
  X(GELU_TANH_GRAD, vec_gelu_tanh_grad(A, B))
// clang-format on

// A short function is unrolled, since the loop would cost as much as its body.
#define DEFINE_SHORT(function, expression)                                           \
  static void function##_F32(void *out, const void *a, const void *b, const void *c, \
                             int64_t count) {                                        \
    (void)b, (void)c;                                                                \
    const int64_t step = 4 * (int64_t)VEC_LANES;                                     \
    int64_t done = 0;                                                                \
    for (; done + step <= count; done += step) {                                     \
      _Pragma("GCC unroll 4") for (int64_t k = 0; k < step; k += VEC_LANES) {        \
        const int64_t i = done + k, n = VEC_LANES;                                   \
        vec_store_as(GLIA_F32, out, i, expression);                                  \
      }                                                                              \
    }                                                                                \
    FOR_VECTORS(done, count, vec_store_up_to(GLIA_F32, out, i, expression, n););     \
  }
SHORT_FUNCTIONS(DEFINE_SHORT)

// A long one has a single body, so that the ragged end is computed by the very same instructions.
#define DEFINE_LONG(function, expression)                                            \
  static void function##_F32(void *out, const void *a, const void *b, const void *c, \
                             int64_t count) {                                        \
    (void)b, (void)c;                                                                \
    for (int64_t i = 0, n = count; n > 0; i += VEC_LANES, n -= VEC_LANES) {          \
      vec_store_up_to(GLIA_F32, out, i, expression, n);                              \
    }                                                                                \
  }
LONG_FUNCTIONS(DEFINE_LONG)

static void install(glia_primitives_t *table) {
#define INSTALL(id, expression) table->function[GLIA_FN_##id][GLIA_F32] = id##_F32;
  SHORT_FUNCTIONS(INSTALL)
  LONG_FUNCTIONS(INSTALL)
}

const glia_primitives_part_t GLIA_SIMD(glia_math_part) = {install};
