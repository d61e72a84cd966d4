// Activation functions of float32 vectors, and their gradients.
//
// Each is x * gate(x), with the gate computed from its small tail, so that nothing cancels for
// negative x. Values and slopes are within 5e-7 * max(1, |result|). A gate under 2e-38 counts as
// zero, which keeps subnormals out of the layers that follow. As in PyTorch's formulas, -infinity
// gives NaN, and so does the slope at +infinity.
#ifndef GLIA_KERNELS_SIMD_VEC_ACTIVATIONS_H
#define GLIA_KERNELS_SIMD_VEC_ACTIVATIONS_H

#include "kernels/simd/vec_math.h"

typedef struct vec_gate {
  vec_t value, slope;
} vec_gate_t;

GLIA_INLINE vec_gate_t vec_logistic_gate(vec_t x) {
  vec_t e = vec_exp_nonpositive(-vec_abs(x));
  vec_t large = 1 / (1 + e), small = e * large;
  return (vec_gate_t){vec_select(x < 0, small, large), small * large};
}

// (1 + tanh(u)) / 2 is the logistic function of 2u, where u = sqrt(2 / pi) (x + 0.044715 x^3).
GLIA_INLINE vec_gate_t vec_tanh_gate(vec_t x) {
  const float linear = 1.59576912F, cubic = 0.0713548163F;
  vec_gate_t gate = vec_logistic_gate(x * vec_fma(x * x, vec_splat(cubic), vec_splat(linear)));
  gate.slope *= vec_fma(x * x, vec_splat(3 * cubic), vec_splat(linear));
  return gate;
}

// The normal distribution and its density. The tail is the bell curve times a polynomial in t.
GLIA_INLINE vec_gate_t vec_normal_gate(vec_t x) {
  static const float c[] = {0.124625146F,  0.125593454F,   0.104362033F,
                            0.127580285F,  -0.0596701428F, 0.224256754F,
                            -0.212357432F, 0.0737749562F,  -0.00816501584F};
  vec_t t = 1 / vec_fma(vec_abs(x), vec_splat(0.3125F), vec_splat(1));
  vec_t bell = vec_exp_where(~(vec_abs(x) > 12.9F), x * x * -0.5F);
  vec_t tail = bell * t * vec_polynomial(t, c, GLIA_COUNT(c));
  return (vec_gate_t){vec_select(x < 0, tail, 1 - tail), bell * 0.398942280F};
}

GLIA_INLINE vec_t vec_gated_grad(vec_t gradient, vec_t x, vec_gate_t gate) {
  return gradient * vec_fma(x, gate.slope, gate.value);
}

GLIA_INLINE vec_t vec_silu(vec_t x) {
  return x * vec_logistic_gate(x).value;
}

GLIA_INLINE vec_t vec_silu_grad(vec_t gradient, vec_t x) {
  return vec_gated_grad(gradient, x, vec_logistic_gate(x));
}

GLIA_INLINE vec_t vec_gelu(vec_t x) {
  return x * vec_normal_gate(x).value;
}

GLIA_INLINE vec_t vec_gelu_grad(vec_t gradient, vec_t x) {
  return vec_gated_grad(gradient, x, vec_normal_gate(x));
}

GLIA_INLINE vec_t vec_gelu_tanh(vec_t x) {
  return x * vec_tanh_gate(x).value;
}

GLIA_INLINE vec_t vec_gelu_tanh_grad(vec_t gradient, vec_t x) {
  return vec_gated_grad(gradient, x, vec_tanh_gate(x));
}

#endif
