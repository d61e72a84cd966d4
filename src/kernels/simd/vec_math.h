// Elementary functions of float32 vectors.
//
// Each reduces its argument to a short interval and evaluates a minimax polynomial there. The error
// bounds hold for every argument, with or without a fused multiply-add; NaN, infinities, signed
// zeros and subnormals are treated as libm treats them unless a comment says otherwise. A lane's
// result never depends on the other lanes.
#ifndef GLIA_KERNELS_SIMD_VEC_MATH_H
#define GLIA_KERNELS_SIMD_VEC_MATH_H

#include "kernels/simd/vec.h"

// As many lanes as vec_t, in two registers. Only for arithmetic: compilers split comparisons badly.
typedef double wide_t __attribute__((vector_size(2 * GLIA_VECTOR_BYTES)));
typedef uint64_t uwide_t __attribute__((vector_size(2 * GLIA_VECTOR_BYTES)));

// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
#define VEC_LN2_HIGH 0.693359375F
#define VEC_LN2_LOW (-2.12194440e-4F)

// c[0] + c[1] x + c[2] x^2 + ...
GLIA_INLINE vec_t vec_polynomial(vec_t x, const float *c, int count) {
  vec_t sum = vec_splat(c[count - 1]);
#pragma GCC unroll 16
  for (int i = count - 2; i >= 0; i--) sum = vec_fma(sum, x, vec_splat(c[i]));
  return sum;
}

GLIA_INLINE vec_t vec_floor(vec_t x) {
  vec_t nearest = vec_round(x);
  return nearest - vec_keep(nearest > x, vec_splat(1));
}

GLIA_INLINE vec_t vec_ceil(vec_t x) {
  return -vec_floor(-x);
}

GLIA_INLINE vec_t vec_trunc(vec_t x) {
  return vec_copy_sign(vec_floor(vec_abs(x)), x);
}

// Splits x into n ln 2 + r with |r| <= ln 2 / 2. Returns r, and n + 127 in the low bits of
// `biased`.
GLIA_INLINE vec_t vec_exp_reduce(vec_t x, uvec_t *biased) {
  const float rounder = 0x1.8p23F + 127;
  vec_t shifted = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(rounder));
  vec_t n = shifted - rounder;
  *biased = (uvec_t)shifted;
  return vec_fma(n, vec_splat(-VEC_LN2_LOW), vec_fma(n, vec_splat(-VEC_LN2_HIGH), x));
}

GLIA_INLINE vec_t vec_expm1_reduced(vec_t r) {
  static const float c[] = {0.49999997F, 0.166665465F, 0.0416674353F, 0.00836625881F,
                            0.00138706458F};
  return vec_fma(vec_polynomial(r, c, GLIA_COUNT(c)), r * r, r);
}

// A shorter polynomial than vec_exp's, and no special cases: 0 where `kept` is 0, and elsewhere
// exp(x) within 3 ulp if x is in [-87, 88] or NaN.
GLIA_INLINE vec_t vec_exp_where(ivec_t kept, vec_t x) {
  static const float c[] = {
      1, 0.999999702F, 0.499991477F, 0.166676491F, 0.0418981574F, 0.00828961935F};
  uvec_t biased;
  vec_t r = vec_exp_reduce(x, &biased);
  // Out of range the factors hold anything. Clearing one first keeps the product from underflowing.
  vec_t scale = vec_keep(kept, (vec_t)(biased << 23));
  return vec_keep(kept, vec_polynomial(r, c, GLIA_COUNT(c)) * scale);
}

// The cheap exp, for x <= 0 (it holds up to 88): within 3 ulp, and exactly 1 at 0. Below -87,
// -infinity included, it gives 0 and never a subnormal. A NaN stays a NaN.
GLIA_INLINE vec_t vec_exp_nonpositive(vec_t x) {
  return vec_exp_where(~(x < -87.0F), x);
}

// Cheaper still, for terms of a sum that is at least 1: it takes anything below -87 as -87.
GLIA_INLINE vec_t vec_exp_clamped(vec_t x) {
  return vec_exp_where(~(ivec_t){0}, vec_max(vec_splat(-87), x));
}

// Within 1.5 ulp.
GLIA_INLINE vec_t vec_exp(vec_t x) {
  uvec_t biased;
  if (__builtin_expect(!vec_any(vec_abs(x) > 87.0F), 1)) {
    vec_t mantissa = vec_expm1_reduced(vec_exp_reduce(x, &biased)) + 1;
    return mantissa * (vec_t)(biased << 23);
  }
  // 2^n may not be a normal number, so it is applied in two halves. Results that round to zero,
  // such as those of masked scores, skip the slow underflow.
  ivec_t vanishes = x < -104.0F;
  x = vec_min(vec_splat(89), vec_keep(~vanishes, x));
  vec_t mantissa = vec_expm1_reduced(vec_exp_reduce(x, &biased)) + 1;
  uvec_t both = (biased + 127) & 0x1ffU;
  uvec_t half = both >> 1;
  return vec_keep(~vanishes, mantissa * (vec_t)(half << 23) * (vec_t)((both - half) << 23));
}

// Within 2.5 ulp.
GLIA_INLINE vec_t vec_expm1(vec_t x) {
  uvec_t biased;
  vec_t clamped = vec_min(vec_splat(89), vec_max(vec_splat(-20), x));
  vec_t reduced = vec_expm1_reduced(vec_exp_reduce(clamped, &biased));
  vec_t half_scale = (vec_t)((biased - 1) << 23);  // 2^128 itself would overflow
  return vec_select(vec_abs(x) < 0x1p-25F, x, 2 * vec_fma(half_scale, reduced, half_scale - 0.5F));
}

// Splits a finite x > 0 into 2^exponent * m with m in [sqrt(1/2), sqrt(2)), and returns m.
GLIA_INLINE vec_t vec_log_reduce(vec_t x, vec_t *exponent) {
  const uint32_t root_half = 0x3f3504f3U;
  ivec_t subnormal = x < 0x1p-126F;
  uvec_t bits = (uvec_t)vec_select(subnormal, x * 0x1p23F, x) - root_half;
  *exponent = __builtin_convertvector(((ivec_t)bits >> 23) - (subnormal & 23), vec_t);
  return (vec_t)((bits & 0x7fffffU) + root_half);
}

// The logarithm of 0, infinity, a negative number or NaN; for another x, `ordinary`.
GLIA_INLINE vec_t vec_log_special(vec_t x, vec_t ordinary) {
  ivec_t special = ~((x > 0) & (x < INFINITY));
  if (__builtin_expect(!vec_any(special), 1)) return ordinary;
  vec_t value = vec_select(x == 0, vec_splat(-INFINITY), vec_select(x < 0, vec_splat(NAN), x));
  return vec_select(special, value, ordinary);
}

// log(x) + small, for a finite x > 0.
GLIA_INLINE vec_t vec_log_plus(vec_t x, vec_t small) {
  static const float c[] = {-0.5F,         0.333333313F,  -0.250008225F,
                            0.200012505F,  -0.166233167F, 0.142012626F,
                            -0.131601483F, 0.12764892F,   -0.0763854906F};
  vec_t exponent;
  vec_t f = vec_log_reduce(x, &exponent) - 1;
  vec_t rest = vec_fma(exponent, vec_splat(VEC_LN2_LOW), small);
  rest = vec_fma(vec_polynomial(f, c, GLIA_COUNT(c)), f * f, rest);
  return vec_fma(exponent, vec_splat(VEC_LN2_HIGH), f + rest);
}

// Within 1.5 ulp.
GLIA_INLINE vec_t vec_log(vec_t x) {
  return vec_log_special(x, vec_log_plus(x, vec_splat(0)));
}

// Within 1.5 ulp.
GLIA_INLINE vec_t vec_log1p(vec_t x) {
  vec_t sum = x + 1;
  vec_t lost = x - (sum - 1);
  vec_t result = vec_log_special(sum, vec_log_plus(sum, lost / sum));
  return vec_select(vec_abs(x) < 0x1p-25F, x, result);
}

// sin(x), or cos(x), for |x| <= 2^20. Float64 keeps the zeros of the function sharp.
GLIA_INLINE vec_t vec_sinusoid_near(vec_t x, bool cosine) {
  const double rounder = 0x1.8p52;
  const double pi_high = 0x1.921fb544p1, pi_low = 0x1.0b4611a626331p-33;
  wide_t wide = __builtin_convertvector(x, wide_t);
  wide_t shifted = (cosine ? wide * M_1_PI + 0.5 : wide * M_1_PI) + rounder;
  wide_t turns = cosine ? shifted - rounder - 0.5 : shifted - rounder;
  wide_t r = wide - turns * pi_high - turns * pi_low;
  wide_t s = r * r;
  wide_t sum = s * -2.38888569917165e-08 + 2.75253814776281e-06;
  sum = ((sum * s - 0.000198408681526474) * s + 0.00833333110816301) * s - 0.16666666626139;
  wide_t sine = r * (sum * s + 1);
  return __builtin_convertvector((wide_t)((uwide_t)sine ^ ((uwide_t)shifted << 63)), vec_t);
}

GLIA_INLINE vec_t vec_sinusoid(vec_t x, bool cosine) {
  vec_t result = vec_sinusoid_near(x, cosine);
  ivec_t far = vec_abs(x) > 0x1p20F;
  if (__builtin_expect(!vec_any(far), 1)) return result;
  float values[VEC_LANES];
  vec_store(values, x);
  for (int i = 0; i < VEC_LANES; i++) values[i] = cosine ? cosf(values[i]) : sinf(values[i]);
  return vec_select(far, vec_load(values), result);
}

// Within 1 ulp. Past 2^20 they call libm.
GLIA_INLINE vec_t vec_sin(vec_t x) {
  return vec_sinusoid(x, false);
}

GLIA_INLINE vec_t vec_cos(vec_t x) {
  return vec_sinusoid(x, true);
}

// Within 3 ulp.
GLIA_INLINE vec_t vec_tanh(vec_t x) {
  uvec_t biased;
  vec_t magnitude = vec_min(vec_splat(10), vec_abs(x));
  vec_t reduced = vec_expm1_reduced(vec_exp_reduce(magnitude + magnitude, &biased));
  vec_t scale = (vec_t)(biased << 23);
  vec_t grown = vec_fma(scale, reduced, scale - 1);  // expm1(2 |x|)
  return vec_copy_sign(grown / (grown + 2), x);
}

// Within 2 ulp.
GLIA_INLINE vec_t vec_erf(vec_t x) {
  // erf(x) / x - 1 in x^2 up to 1, and log(erfc(x)) in x - 1 from there to 4.
  static const float near[] = {0.128379166F,  -0.37612626F,    0.112835787F,   -0.0268533472F,
                               0.0051871622F, -0.00079978531F, 7.80690316e-05F};
  static const float far[] = {-1.84960556F,   -2.63896298F,    -0.843168676F,  -0.0412792973F,
                              0.00948454533F, -0.00150614721F, 9.69771718e-05F};
  vec_t a = vec_min(vec_splat(4), vec_abs(x));
  vec_t small = vec_fma(vec_polynomial(a * a, near, GLIA_COUNT(near)), a, a);
  vec_t large = 1 - vec_exp_clamped(vec_polynomial(a - 1, far, GLIA_COUNT(far)));
  return vec_copy_sign(vec_select(a < 1, small, large), x);
}

// Within 3 ulp.
GLIA_INLINE vec_t vec_sigmoid(vec_t x) {
  vec_t e = vec_exp(-vec_abs(x));
  return vec_select(x < 0, e, vec_splat(1)) / (1 + e);
}

// exp(y * log(x)) for x >= 0, in float64: the product magnifies the error of the logarithm.
GLIA_INLINE vec_t vec_pow_magnitude(vec_t x, vec_t y) {
  vec_t exponent;
  wide_t m = __builtin_convertvector(vec_log_reduce(x, &exponent), wide_t);
  wide_t ratio = (m - 1) / (m + 1), square = ratio * ratio;
  wide_t series = square * (2.0 / 13) + 2.0 / 11;  // of 2 atanh(ratio), which is log(m)
  series = (((series * square + 2.0 / 9) * square + 2.0 / 7) * square + 2.0 / 5) * square + 2.0 / 3;
  wide_t whole = __builtin_convertvector(vec_log_special(x, exponent), wide_t);
  wide_t z = (whole * M_LN2 + (series * square + 2) * ratio) * __builtin_convertvector(y, wide_t);

  const double rounder = 0x1.8p52 + 1023;
  wide_t shifted = z * M_LOG2E + rounder;
  wide_t r = z - (shifted - rounder) * M_LN2;
  wide_t sum = ((r * (1.0 / 40320) + 1.0 / 5040) * r + 1.0 / 720) * r + 1.0 / 120;
  sum = ((((sum * r + 1.0 / 24) * r + 1.0 / 6) * r + 0.5) * r + 1) * r + 1;
  vec_t result = __builtin_convertvector(sum * (wide_t)((uwide_t)shifted << 52), vec_t);
  vec_t narrow = __builtin_convertvector(z, vec_t);
  return vec_select(narrow > 200, vec_splat(INFINITY), vec_keep(~(narrow < -200), result));
}

// Within 1 ulp, and exact where the true power is a float32.
GLIA_INLINE vec_t vec_pow(vec_t x, vec_t y) {
  vec_t result = vec_pow_magnitude(vec_abs(x), y);
  ivec_t whole = vec_round(y) == y;
  ivec_t odd = whole & (vec_round(y * 0.5F) != y * 0.5F);
  result = vec_copy_sign(result, vec_keep(odd, x));
  result = vec_select((x < 0) & (x > -INFINITY) & ~whole, vec_splat(NAN), result);
  ivec_t one = (y == 0) | (x == 1) | ((x == -1) & (vec_abs(y) == INFINITY));
  return vec_select(one, vec_splat(1), result);
}

#endif
