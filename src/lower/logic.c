// Element-wise comparisons, logical and bitwise operators, and the operators that choose.
#include <math.h>

#include "lower/pointwise.h"

static glia_term_t greater(glia_map_t *m, const glia_term_t *x) {
  return less(m, x[1], x[0]);
}

static glia_term_t at_least(glia_map_t *m, const glia_term_t *x) {
  return at_most(m, x[1], x[0]);
}

static glia_term_t is_nan(glia_map_t *m, const glia_term_t *x) {
  return binary(m, GLIA_FN_NE, x[0], x[0]);
}

static glia_term_t is_infinite(glia_map_t *m, const glia_term_t *x) {
  return equal(m, unary(m, GLIA_FN_ABS, x[0]), constant(m, INFINITY));
}

static glia_term_t is_plus_infinity(glia_map_t *m, const glia_term_t *x) {
  return equal(m, x[0], constant(m, INFINITY));
}

static glia_term_t is_minus_infinity(glia_map_t *m, const glia_term_t *x) {
  return equal(m, x[0], constant(m, -INFINITY));
}

// The row's function, of the operands' truth.
static glia_term_t logical(glia_map_t *m, const glia_term_t *x) {
  glia_function_t function = m->builder->row->pointwise->function;
  glia_term_t first = glia_map_cast(m, x[0], GLIA_BOOL);
  if (function == GLIA_FN_NOT) return unary(m, function, first);
  return binary(m, function, first, glia_map_cast(m, x[1], GLIA_BOOL));
}

static glia_term_t bounded(glia_map_t *m, const glia_term_t *x) {
  bool has_low = is_given(m->builder, 1), has_high = is_given(m->builder, 2);
  if (!has_low && !has_high) return glia_map_decline(m);
  glia_term_t y = has_low ? binary(m, GLIA_FN_MAX, x[0], x[1]) : x[0];
  return has_high ? binary(m, GLIA_FN_MIN, y, x[2]) : y;
}

static glia_term_t chosen(glia_map_t *m, const glia_term_t *x) {
  return where(m, x[0], x[1], x[2]);
}

static glia_term_t filled(glia_map_t *m, const glia_term_t *x) {
  const glia_view_t *value = tensor_at(m->builder, 2);
  if (value && (value->ndim > 0 || value->dtype != m->dtype)) return glia_map_decline(m);
  return where(m, x[1], parameter(m, 2), x[0]);
}

// (x, nan, posinf, neginf)
static glia_term_t made_finite(glia_map_t *m, const glia_term_t *x) {
  double largest = glia_largest_value(m->dtype);
  const glia_term_t tests[] = {is_nan(m, x), is_plus_infinity(m, x), is_minus_infinity(m, x)};
  const double defaults[] = {0, largest, -largest};
  glia_term_t y = x[0];
  for (int i = 0; i < GLIA_COUNT(tests); i++) {
    bool given = is_given(m->builder, i + 1);
    y = where(m, tests[i], given ? parameter(m, i + 1) : constant(m, defaults[i]), y);
  }
  return y;
}

#define COMPARING "xx", TAKES_BOOL | GIVES_BOOL | ROUNDS
#define COMPARISON(name, ...)                                        \
  ALL_FORMS(name, ".Tensor", ".Tensor_out", COMPARING, __VA_ARGS__), \
      ALL_FORMS(name, ".Scalar", ".Scalar_out", COMPARING, __VA_ARGS__)
#define LOGICAL(name, roles, id) PLAIN(name, roles, TAKES_BOOL | GIVES_BOOL, logical, GLIA_FN_##id)
#define BITWISE(name, id) TENSOR_AND_SCALAR(name, ".Tensor_out", "xx", TAKES_BOOL, FUNCTION(id))
#define SHIFT(name, operator, id)                                     \
  ALL_FORMS(name, ".Tensor", ".Tensor_out", "xx", 0, FUNCTION(id)),   \
      POINTWISE(operator ".Tensor", GLIA_NEW, "xx", 0, FUNCTION(id)), \
      POINTWISE(operator ".Scalar", GLIA_NEW, "xx", 0, FUNCTION(id))
#define EXTREME(name, clamp_name, id)                                                        \
  NEW_AND_OUT(name, ".out", "xx", TAKES_BOOL, FUNCTION(id)),                                 \
      FOREACH_BINARY(name, "xb", 0, FUNCTION(id)), PLAIN(clamp_name, "xb", 0, FUNCTION(id)), \
      ALL_FORMS(clamp_name, ".Tensor", ".Tensor_out", "xb", 0, FUNCTION(id)),                \
      FOREACH_BINARY(clamp_name, "xb", 0, FUNCTION(id))

static const glia_operator_t rows[] = {
    COMPARISON("eq", FUNCTION(EQ)),
    COMPARISON("ne", FUNCTION(NE)),
    COMPARISON("lt", FUNCTION(LT)),
    COMPARISON("le", FUNCTION(LE)),
    COMPARISON("gt", BODY(greater)),
    COMPARISON("ge", BODY(at_least)),
    POINTWISE("isnan", GLIA_NEW, "x", TAKES_BOOL | GIVES_BOOL, BODY(is_nan)),
    POINTWISE("isinf", GLIA_NEW, "x", TO_FLOAT | GIVES_BOOL, BODY(is_infinite)),
    NEW_AND_OUT("isposinf", ".out", "x", FLOAT_ONLY | GIVES_BOOL, BODY(is_plus_infinity)),
    NEW_AND_OUT("isneginf", ".out", "x", FLOAT_ONLY | GIVES_BOOL, BODY(is_minus_infinity)),

    LOGICAL("logical_not", "x", NOT),
    LOGICAL("logical_and", "xx", AND),
    LOGICAL("logical_or", "xx", OR),
    LOGICAL("logical_xor", "xx", XOR),
    PLAIN("bitwise_not", "x", TAKES_BOOL, FUNCTION(NOT)),
    BITWISE("bitwise_and", AND),
    BITWISE("bitwise_or", OR),
    BITWISE("bitwise_xor", XOR),
    SHIFT("bitwise_left_shift", "__lshift__", SHIFT_LEFT),
    SHIFT("bitwise_right_shift", "__rshift__", SHIFT_RIGHT),

    EXTREME("maximum", "clamp_min", MAX),
    EXTREME("minimum", "clamp_max", MIN),
    PLAIN("clamp", "xbb", 0, BODY(bounded)),
    ALL_FORMS("clamp", ".Tensor", ".Tensor_out", "xbb", 0, BODY(bounded)),
    NEW_AND_OUT("where.self", "_out", "mxx", TAKES_BOOL, BODY(chosen)),
    NEW_AND_IN_PLACE("masked_fill", ".Scalar", "xm", TAKES_BOOL | CONTIGUOUS, BODY(filled)),
    NEW_AND_IN_PLACE("masked_fill", ".Tensor", "xm", TAKES_BOOL | CONTIGUOUS, BODY(filled)),
    PLAIN("nan_to_num", "x", FLOAT_ONLY, BODY(made_finite)),
};

const glia_family_t glia_logic_family = {rows, GLIA_COUNT(rows)};
