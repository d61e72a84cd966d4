// Element-wise arithmetic and the elementary functions.
//
// The compiler recognises an optimizer's update by the shape of lerp, addcmul and addcdiv.
#include <math.h>

#include "lower/pointwise.h"

// x + sign * alpha * y, where alpha is argument 2.
static glia_term_t add_scaled(glia_map_t *m, glia_term_t x, glia_term_t y, bool subtract) {
  const glia_value_t *alpha = &m->builder->arguments[2];
  bool given = !is_none(alpha);
  if (given && ((alpha->kind == GLIA_VALUE_BOOL && m->dtype != GLIA_BOOL) ||
                (is_real(alpha) && !is_float(m->dtype)))) {
    return glia_map_decline(m);
  }
  if (!given || real_of(alpha) == 1) {
    if (m->dtype == GLIA_BOOL) return binary(m, GLIA_FN_OR, x, y);
    return subtract ? sub(m, x, y) : add(m, x, y);
  }
  glia_term_t scale = parameter(m, 2);
  return mul_add(m, subtract ? unary(m, GLIA_FN_NEG, scale) : scale, y, x);
}

static glia_term_t sum(glia_map_t *m, const glia_term_t *x) {
  return add_scaled(m, x[0], x[1], false);
}

static glia_term_t difference(glia_map_t *m, const glia_term_t *x) {
  return add_scaled(m, x[0], x[1], true);
}

static glia_term_t reversed_difference(glia_map_t *m, const glia_term_t *x) {
  return add_scaled(m, x[1], x[0], true);
}

static glia_term_t product(glia_map_t *m, const glia_term_t *x) {
  return binary(m, m->dtype == GLIA_BOOL ? GLIA_FN_AND : GLIA_FN_MUL, x[0], x[1]);
}

// In these two one rounding can change the result by 1, so they round where PyTorch does: a number
// takes a 16-bit type as the dividend, and stays in float32 as the divisor.
static glia_term_t floored_quotient(glia_map_t *m, const glia_term_t *x) {
  return binary(m, GLIA_FN_FLOOR_DIV, glia_map_cast(m, x[0], m->dtype), x[1]);
}

static glia_term_t truncated_quotient(glia_map_t *m, const glia_term_t *x) {
  glia_term_t quotient = divide(m, glia_map_cast(m, x[0], m->dtype), x[1]);
  if (!is_float(m->dtype)) return quotient;
  // A 16-bit quotient is rounded first, unless the divisor is a single value.
  const glia_view_t *divisor = tensor_at(m->builder, 1);
  glia_view_t values = divisor ? glia_view_distinct(*divisor) : scalar_layout(m->dtype);
  if (glia_view_count(&values) > 1) quotient = glia_map_cast(m, quotient, m->dtype);
  return unary(m, GLIA_FN_TRUNC, quotient);
}

static bool lower_div_mode(glia_builder_t *b) {
  static const glia_pointwise_t exact = {"xx", TO_FLOAT, FUNCTION(DIV)};
  static const glia_pointwise_t floored = {"xx", DIVIDES, BODY(floored_quotient)};
  static const glia_pointwise_t truncated = {"xx", DIVIDES, BODY(truncated_quotient)};
  const glia_value_t *mode = &b->arguments[2];
  if (is_none(mode)) return glia_lower_pointwise_as(b, &exact);
  if (glia_value_is_string(mode, "floor")) return glia_lower_pointwise_as(b, &floored);
  return glia_value_is_string(mode, "trunc") && glia_lower_pointwise_as(b, &truncated);
}

static glia_term_t reciprocal(glia_map_t *m, const glia_term_t *x) {
  return divide(m, constant(m, 1), x[0]);
}

static glia_term_t power_by_number(glia_map_t *m, const glia_term_t *x) {
  double exponent = real_at(m->builder, 1);
  if (exponent < 0 && !is_real(&m->builder->arguments[1]) && !is_float(m->dtype)) {
    return glia_map_decline(m);
  }
  if (exponent == 1) return x[0];
  if (exponent == 2) return square(m, x[0]);
  if (exponent == 3) return mul(m, square(m, x[0]), x[0]);
  // A root differs from the power at -0 and minus infinity. The CPU takes it for all but float16.
  if (fabs(exponent) == 0.5 && m->dtype != GLIA_F16) {
    return unary(m, exponent > 0 ? GLIA_FN_SQRT : GLIA_FN_RSQRT, x[0]);
  }
  if (exponent == -1) return reciprocal(m, x);
  if (exponent == -2) return divide(m, constant(m, 1), square(m, x[0]));
  return binary(m, GLIA_FN_POW, x[0], parameter(m, 1));
}

static glia_term_t sign(glia_map_t *m, const glia_term_t *x) {
  glia_term_t zero = constant(m, 0);
  return sub(m, indicator(m, less(m, zero, x[0])), indicator(m, less(m, x[0], zero)));
}

static glia_term_t fraction(glia_map_t *m, const glia_term_t *x) {
  return sub(m, x[0], unary(m, GLIA_FN_TRUNC, x[0]));
}

// An integer is its own floor, ceiling and so on.
static glia_term_t rounded(glia_map_t *m, const glia_term_t *x) {
  return is_float(m->dtype) ? unary(m, m->builder->row->pointwise->function, x[0]) : x[0];
}

static glia_term_t binary_logarithm(glia_map_t *m, const glia_term_t *x) {
  // Dividing in float64 keeps the logarithm of a power of two exact, which callers round.
  m->dtype = GLIA_F64;
  glia_term_t natural = unary(m, GLIA_FN_LOG, glia_map_cast(m, x[0], GLIA_F64));
  return divide(m, natural, constant(m, M_LN2));
}

static bool lower_log2(glia_builder_t *b) {
  static const glia_pointwise_t op = {"x", TO_FLOAT, BODY(binary_logarithm)};
  const glia_view_t *x = tensor_at(b, 0);
  REQUIRE(x && x->dtype != GLIA_F64 && b->call->default_float != GLIA_F64);
  return glia_lower_pointwise_as(b, &op);
}

static glia_term_t power_of_two(glia_map_t *m, const glia_term_t *x) {
  return binary(m, GLIA_FN_POW, constant(m, 2), x[0]);
}

static glia_term_t lerp_by_number(glia_map_t *m, const glia_term_t *x) {
  return glia_map_apply(m, GLIA_FN_LERP, x[0], x[1], parameter(m, 2));
}

static glia_term_t add_product(glia_map_t *m, const glia_term_t *x) {
  return mul_add(m, mul(m, parameter(m, 3), x[1]), x[2], x[0]);
}

static glia_term_t add_quotient(glia_map_t *m, const glia_term_t *x) {
  for (int i = 1; i <= 2; i++) {
    const glia_view_t *tensor = tensor_at(m->builder, i);
    if (tensor && !is_float(tensor->dtype)) return glia_map_decline(m);
  }
  return add(m, x[0], divide(m, mul(m, parameter(m, 3), x[1]), x[2]));
}

#define ADD "xx", TAKES_BOOL | ROUNDS, BODY(sum)
#define SUB "xx", NO_BOOLS | ROUNDS, BODY(difference)
#define RSUB "xx", NO_BOOLS | ROUNDS | REVERSED, BODY(reversed_difference)
#define MUL "xx", TAKES_BOOL, BODY(product)
#define DIV "xx", TO_FLOAT, FUNCTION(DIV)
#define POW "xx", ROUNDS, FUNCTION(POW)
#define POW_BY_NUMBER "xn", NO_BOOLS, BODY(power_by_number)
#define LERP "xxx", FLOAT_ONLY | ONE_TYPE, FUNCTION(LERP)
#define LERP_BY_NUMBER "xx", FLOAT_ONLY | ONE_TYPE, BODY(lerp_by_number)
#define ELEMENTARY(name, id) PLAIN_AND_FOREACH(name, "x", TO_FLOAT, FUNCTION(id))
#define ROUNDING(name, id) PLAIN_AND_FOREACH(name, "x", 0, rounded, GLIA_FN_##id)

static const glia_operator_t rows[] = {
    TENSOR_AND_SCALAR("add", ".out", ADD),
    FOREACH_BINARY("add", ADD),
    FOREACH("add", ".Tensor", ADD),
    TENSOR_AND_SCALAR("sub", ".out", SUB),
    FOREACH_BINARY("sub", SUB),
    POINTWISE("rsub.Tensor", GLIA_NEW, RSUB),
    POINTWISE("rsub.Scalar", GLIA_NEW, RSUB),
    TENSOR_AND_SCALAR("mul", ".out", MUL),
    FOREACH_BINARY("mul", MUL),
    FOREACH("mul", ".Tensor", MUL),
    TENSOR_AND_SCALAR("div", ".out", DIV),
    FOREACH_BINARY("div", DIV),
    FOREACH("div", ".Tensor", DIV),
    ROW_AND_OUT("div.Tensor_mode", "div.out_mode", lower_div_mode, 0),
    ROW("div_.Tensor_mode", GLIA_IN_PLACE, lower_div_mode, 0),
    NEW_AND_OUT("floor_divide", ".out", "xx", DIVIDES, BODY(floored_quotient)),
    POINTWISE("floor_divide_.Tensor", GLIA_IN_PLACE, "xx", DIVIDES, BODY(floored_quotient)),
    TENSOR_AND_SCALAR("remainder", ".Tensor_out", "xx", DIVIDES | ROUNDS, FUNCTION(REMAINDER)),
    POINTWISE("remainder.Scalar_Tensor", GLIA_NEW, "xx", DIVIDES | ROUNDS, FUNCTION(REMAINDER)),
    TENSOR_AND_SCALAR("fmod", ".Tensor_out", "xx", DIVIDES | ROUNDS, FUNCTION(FMOD)),

    POINTWISE("pow.Tensor_Tensor", GLIA_NEW, POW),
    POINTWISE("pow.Tensor_Tensor_out", GLIA_OUT, POW),
    POINTWISE("pow_.Tensor", GLIA_IN_PLACE, POW),
    FOREACH("pow", ".List", POW),
    NEW_AND_OUT("pow.Scalar", "_out", POW),
    POINTWISE("_foreach_pow.ScalarAndTensor", GLIA_FOREACH, POW),
    NEW_AND_OUT("pow.Tensor_Scalar", "_out", POW_BY_NUMBER),
    POINTWISE("pow_.Scalar", GLIA_IN_PLACE, POW_BY_NUMBER),
    FOREACH_SCALARS("pow", POW_BY_NUMBER),

    ALL_FORMS("lerp", ".Tensor", ".Tensor_out", LERP),
    FOREACH("lerp", ".List", LERP),
    ALL_FORMS("lerp", ".Scalar", ".Scalar_out", LERP_BY_NUMBER),
    FOREACH_SCALARS("lerp", LERP_BY_NUMBER),
    PLAIN("addcmul", "xxx", 0, BODY(add_product)),
    FOREACH_SCALARS("addcmul", "xxx", 0, BODY(add_product)),
    PLAIN("addcdiv", "xxx", FLOAT_ONLY, BODY(add_quotient)),
    FOREACH_SCALARS("addcdiv", "xxx", FLOAT_ONLY, BODY(add_quotient)),

    PLAIN_AND_FOREACH("neg", "x", 0, FUNCTION(NEG)),
    PLAIN_AND_FOREACH("abs", "x", 0, FUNCTION(ABS)),
    PLAIN_AND_FOREACH("sign", "x", 0, BODY(sign)),
    PLAIN("sgn", "x", 0, BODY(sign)),
    PLAIN_AND_FOREACH("reciprocal", "x", TO_FLOAT, BODY(reciprocal)),
    PLAIN_AND_FOREACH("frac", "x", FLOAT_ONLY, BODY(fraction)),
    ROUNDING("floor", FLOOR),
    ROUNDING("ceil", CEIL),
    ROUNDING("trunc", TRUNC),
    ROUNDING("round", ROUND),
    ELEMENTARY("sqrt", SQRT),
    ELEMENTARY("rsqrt", RSQRT),
    ELEMENTARY("exp", EXP),
    ELEMENTARY("expm1", EXPM1),
    ELEMENTARY("log", LOG),
    ELEMENTARY("log1p", LOG1P),
    ELEMENTARY("sin", SIN),
    ELEMENTARY("cos", COS),
    ELEMENTARY("tanh", TANH),
    ELEMENTARY("erf", ERF),
    ELEMENTARY("sigmoid", SIGMOID),
    PLAIN("exp2", "x", TO_FLOAT, BODY(power_of_two)),
    ROW_AND_OUT("log2", "log2.out", lower_log2, 0),
};

const glia_family_t glia_arithmetic_family = {rows, GLIA_COUNT(rows)};
