// Activation functions, each beside its gradient. A backward operator's x[0] is the gradient of the
// result.
#include "lower/pointwise.h"

static glia_term_t relu(glia_map_t *m, const glia_term_t *x) {
  return binary(m, GLIA_FN_MAX, x[0], constant(m, 0));
}

static glia_term_t threshold(glia_map_t *m, const glia_term_t *x) {
  return where(m, at_most(m, x[0], parameter(m, 1)), parameter(m, 2), x[0]);
}

static glia_term_t threshold_backward(glia_map_t *m, const glia_term_t *x) {
  return where(m, at_most(m, x[1], parameter(m, 2)), constant(m, 0), x[0]);
}

static glia_term_t gelu(glia_map_t *m, const glia_term_t *x) {
  const glia_value_t *approximate = &m->builder->arguments[1];
  if (glia_value_is_string(approximate, "none")) return unary(m, GLIA_FN_GELU, x[0]);
  if (glia_value_is_string(approximate, "tanh")) return unary(m, GLIA_FN_GELU_TANH, x[0]);
  return glia_map_decline(m);
}

static glia_term_t gelu_backward(glia_map_t *m, const glia_term_t *x) {
  const glia_value_t *approximate = &m->builder->arguments[2];
  if (glia_value_is_string(approximate, "none")) return binary(m, GLIA_FN_GELU_GRAD, x[0], x[1]);
  if (!glia_value_is_string(approximate, "tanh")) return glia_map_decline(m);
  return binary(m, GLIA_FN_GELU_TANH_GRAD, x[0], x[1]);
}

static glia_term_t tanh_backward(glia_map_t *m, const glia_term_t *x) {
  return mul(m, x[0], sub(m, constant(m, 1), square(m, x[1])));
}

static glia_term_t sigmoid_backward(glia_map_t *m, const glia_term_t *x) {
  return mul(m, mul(m, x[0], sub(m, constant(m, 1), x[1])), x[1]);
}

static glia_term_t leaky_relu(glia_map_t *m, const glia_term_t *x) {
  return where(m, less(m, constant(m, 0), x[0]), x[0], mul(m, x[0], parameter(m, 1)));
}

static glia_term_t leaky_relu_backward(glia_map_t *m, const glia_term_t *x) {
  bool from_result = integer_at(m->builder, 3);
  if (from_result && real_at(m->builder, 2) < 0) return glia_map_decline(m);
  return where(m, less(m, constant(m, 0), x[1]), x[0], mul(m, x[0], parameter(m, 2)));
}

static glia_term_t hardtanh(glia_map_t *m, const glia_term_t *x) {
  return clamp(m, x[0], parameter(m, 1), parameter(m, 2));
}

static glia_term_t hardtanh_backward(glia_map_t *m, const glia_term_t *x) {
  glia_term_t outside =
      binary(m, GLIA_FN_OR, at_most(m, x[1], parameter(m, 2)), at_most(m, parameter(m, 3), x[1]));
  return where(m, outside, constant(m, 0), x[0]);
}

// (x, alpha, scale, input_scale)
static glia_term_t elu(glia_map_t *m, const glia_term_t *x) {
  glia_term_t scale = parameter(m, 2);
  glia_term_t curve = unary(m, GLIA_FN_EXPM1, mul(m, x[0], parameter(m, 3)));
  return where(m, at_most(m, x[0], constant(m, 0)), mul(m, curve, mul(m, parameter(m, 1), scale)),
               mul(m, x[0], scale));
}

// (gradient, alpha, scale, input_scale, is_result, x or result)
static glia_term_t elu_backward(glia_map_t *m, const glia_term_t *x) {
  bool from_result = integer_at(m->builder, 4);
  if (from_result && real_at(m->builder, 1) < 0) return glia_map_decline(m);
  glia_term_t scale = parameter(m, 2), input_scale = parameter(m, 3);
  glia_term_t depth = mul(m, parameter(m, 1), scale);
  glia_term_t curve = from_result ? add(m, x[5], depth)
                                  : mul(m, depth, unary(m, GLIA_FN_EXP, mul(m, x[5], input_scale)));
  return mul(m, x[0],
             where(m, at_most(m, x[5], constant(m, 0)), mul(m, input_scale, curve), scale));
}

static glia_term_t log_one_plus_exp(glia_map_t *m, glia_term_t x) {
  return unary(m, GLIA_FN_LOG1P, unary(m, GLIA_FN_EXP, x));
}

// (x, beta, threshold)
static glia_term_t softplus(glia_map_t *m, const glia_term_t *x) {
  glia_term_t beta = parameter(m, 1), scaled = mul(m, x[0], beta);
  return where(m, less(m, parameter(m, 2), scaled), x[0],
               divide(m, log_one_plus_exp(m, scaled), beta));
}

static glia_term_t softplus_backward(glia_map_t *m, const glia_term_t *x) {
  glia_term_t scaled = mul(m, x[1], parameter(m, 2));
  return where(m, less(m, parameter(m, 3), scaled), x[0],
               mul(m, x[0], unary(m, GLIA_FN_SIGMOID, scaled)));
}

static glia_term_t mish(glia_map_t *m, const glia_term_t *x) {
  return mul(m, x[0], unary(m, GLIA_FN_TANH, log_one_plus_exp(m, x[0])));
}

static glia_term_t mish_backward(glia_map_t *m, const glia_term_t *x) {
  glia_term_t gate = unary(m, GLIA_FN_TANH, log_one_plus_exp(m, x[1]));
  glia_term_t slope = sub(m, constant(m, 1), square(m, gate));
  return mul(m, x[0], mul_add(m, mul(m, x[1], unary(m, GLIA_FN_SIGMOID, x[1])), slope, gate));
}

// -> (y, exp(-|x|)), the second for backward.
static bool lower_log_sigmoid(glia_builder_t *b) {
  const glia_view_t *input = tensor_at(b, 0);
  REQUIRE(input && is_float(input->dtype));
  glia_view_t y = glia_build_result(b, 0, glia_layout_like(input, input->dtype));
  glia_view_t saved = glia_build_result(b, 1, glia_layout_like(input, input->dtype));
  glia_map_t map, *m = &map;
  glia_map_begin(m, b, input, input->dtype);
  glia_term_t x = load(m, input);
  glia_term_t tail = unary(m, GLIA_FN_EXP, unary(m, GLIA_FN_NEG, unary(m, GLIA_FN_ABS, x)));
  glia_map_store(m, &saved, tail);
  glia_term_t ramp = binary(m, GLIA_FN_MIN, x, constant(m, 0));
  glia_map_finish(m, &y, sub(m, ramp, unary(m, GLIA_FN_LOG1P, tail)));
  return true;
}

static glia_term_t log_sigmoid_backward(glia_map_t *m, const glia_term_t *x) {
  glia_term_t one = constant(m, 1);
  glia_term_t numerator = where(m, less(m, x[1], constant(m, 0)), one, x[2]);
  return mul(m, x[0], divide(m, numerator, add(m, one, x[2])));
}

static glia_term_t shifted_relu6(glia_map_t *m, glia_term_t x) {
  return clamp(m, add(m, x, constant(m, 3)), constant(m, 0), constant(m, 6));
}

static glia_term_t hardsigmoid(glia_map_t *m, const glia_term_t *x) {
  return divide(m, shifted_relu6(m, x[0]), constant(m, 6));
}

static glia_term_t hardsigmoid_backward(glia_map_t *m, const glia_term_t *x) {
  return where(m, less(m, unary(m, GLIA_FN_ABS, x[1]), constant(m, 3)),
               mul(m, x[0], constant(m, 1.0 / 6)), constant(m, 0));
}

static glia_term_t hardswish(glia_map_t *m, const glia_term_t *x) {
  return divide(m, mul(m, x[0], shifted_relu6(m, x[0])), constant(m, 6));
}

static glia_term_t hardswish_backward(glia_map_t *m, const glia_term_t *x) {
  glia_term_t three = constant(m, 3);
  glia_term_t ramp = mul(m, x[0], add(m, divide(m, x[1], three), constant(m, 0.5)));
  return where(m, at_most(m, x[1], constant(m, -3)), constant(m, 0),
               where(m, less(m, x[1], three), ramp, x[0]));
}

#define FORWARD(name, ...) PLAIN(name, "x", FLOAT_ONLY, __VA_ARGS__)
#define BACKWARD(name, ...) NEW_AND_OUT(name, ".grad_input", "xx", FLOAT_ONLY, __VA_ARGS__)

static const glia_operator_t rows[] = {
    NEW_AND_IN_PLACE("relu", "", "x", 0, BODY(relu)),
    PLAIN("threshold", "x", 0, BODY(threshold)),
    NEW_AND_OUT("threshold_backward", ".grad_input", "xx", REVERSED, BODY(threshold_backward)),
    FORWARD("gelu", BODY(gelu)),
    BACKWARD("gelu_backward", BODY(gelu_backward)),
    FORWARD("silu", FUNCTION(SILU)),
    BACKWARD("silu_backward", FUNCTION(SILU_GRAD)),
    BACKWARD("tanh_backward", BODY(tanh_backward)),
    BACKWARD("sigmoid_backward", BODY(sigmoid_backward)),
    FORWARD("leaky_relu", BODY(leaky_relu)),
    NEW_AND_OUT("leaky_relu_backward", ".grad_input", "xx", FLOAT_ONLY | REVERSED,
                BODY(leaky_relu_backward)),
    PLAIN("hardtanh", "x", 0, BODY(hardtanh)),
    BACKWARD("hardtanh_backward", BODY(hardtanh_backward)),
    FORWARD("elu", BODY(elu)),
    NEW_AND_OUT("elu_backward", ".grad_input", "x----x", FLOAT_ONLY, BODY(elu_backward)),
    NEW_AND_OUT("softplus", ".out", "x", FLOAT_ONLY, BODY(softplus)),
    BACKWARD("softplus_backward", BODY(softplus_backward)),
    FORWARD("mish", BODY(mish)),
    POINTWISE("mish_backward", GLIA_NEW, "xx", FLOAT_ONLY | ONE_TYPE, BODY(mish_backward)),
    ROW("log_sigmoid_forward", GLIA_NEW, lower_log_sigmoid, 0),
    NEW_AND_OUT("log_sigmoid_backward", ".grad_input", "xxx", FLOAT_ONLY | ONE_TYPE,
                BODY(log_sigmoid_backward)),
    FORWARD("hardsigmoid", BODY(hardsigmoid)),
    BACKWARD("hardsigmoid_backward", BODY(hardsigmoid_backward)),
    FORWARD("hardswish", BODY(hardswish)),
    POINTWISE("hardswish_backward", GLIA_NEW, "xx", FLOAT_ONLY, BODY(hardswish_backward)),
};

const glia_family_t glia_activation_family = {rows, GLIA_COUNT(rows)};
