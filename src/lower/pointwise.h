// Element-wise operators. One lowering does what TensorIterator does for all of them (broadcasting,
// type promotion, the result's strides), so that an operator is a description and an expression.
#ifndef GLIA_LOWER_POINTWISE_H
#define GLIA_LOWER_POINTWISE_H

#include "lower/map.h"
#include "lower/operators.h"

enum {
  FLOAT_ONLY = 1 << 0,  // declines integers
  TO_FLOAT = 1 << 1,    // integers and bools are computed in the default float type
  TAKES_BOOL = 1 << 2,  // without it or TO_FLOAT, the common type may not be bool
  NO_BOOLS = 1 << 3,    // no operand may be a bool
  ONE_TYPE = 1 << 4,    // all tensors must have the same type
  GIVES_BOOL = 1 << 5,
  // Numbers and tensors without dimensions are rounded to a 16-bit common type, as other tensors
  // always are. Products and quotients keep them in float32.
  ROUNDS = 1 << 6,
  DIVIDES = 1 << 7,     // in an integer type, the second operand may not hold a zero
  REVERSED = 1 << 8,    // the last operand has the first say in the result's strides
  CONTIGUOUS = 1 << 9,  // no operand has
};

// x[i] is argument i, for the arguments that `roles` loads. The map's type is the common one.
typedef glia_term_t glia_pointwise_fn(glia_map_t *m, const glia_term_t *x);

typedef struct glia_pointwise {
  // A letter for each leading argument:
  //   x  an operand: a tensor or a number that takes part in promotion
  //   b  a bound: the same, but optional, and a number must fit the common type
  //   n  a number that takes part in promotion, but is left to the body
  //   m  a bool tensor
  //   -  left to the body
  const char *roles;
  int flags;
  glia_pointwise_fn *body;  // NULL applies `function` to the operands
  glia_function_t function;
} glia_pointwise_t;

bool glia_lower_pointwise(glia_builder_t *b);
bool glia_lower_pointwise_as(glia_builder_t *b, const glia_pointwise_t *op);

// The arguments that follow a name are those of a glia_pointwise_t, ending with one of these two.
#define BODY(name) name, GLIA_FN_COUNT
#define FUNCTION(id) NULL, GLIA_FN_##id

#define POINTWISE(name, form, ...)                                                   \
  {                                                                                  \
    {name, false, false}, form, glia_lower_pointwise, 0, &(const glia_pointwise_t) { \
      __VA_ARGS__                                                                    \
    }                                                                                \
  }

// Usual sets of overloads. An `overload` is "" or starts with a dot.
#define NEW_AND_IN_PLACE(name, overload, ...)      \
  POINTWISE(name overload, GLIA_NEW, __VA_ARGS__), \
      POINTWISE(name "_" overload, GLIA_IN_PLACE, __VA_ARGS__)
#define NEW_AND_OUT(name, out, ...) \
  POINTWISE(name, GLIA_NEW, __VA_ARGS__), POINTWISE(name out, GLIA_OUT, __VA_ARGS__)
#define ALL_FORMS(name, overload, out, ...) \
  NEW_AND_IN_PLACE(name, overload, __VA_ARGS__), POINTWISE(name out, GLIA_OUT, __VA_ARGS__)
#define PLAIN(name, ...) ALL_FORMS(name, "", ".out", __VA_ARGS__)
#define TENSOR_AND_SCALAR(name, out, ...) \
  ALL_FORMS(name, ".Tensor", out, __VA_ARGS__), NEW_AND_IN_PLACE(name, ".Scalar", __VA_ARGS__)
#define FOREACH(name, overload, ...)                               \
  POINTWISE("_foreach_" name overload, GLIA_FOREACH, __VA_ARGS__), \
      POINTWISE("_foreach_" name "_" overload, GLIA_FOREACH | GLIA_IN_PLACE, __VA_ARGS__)
#define PLAIN_AND_FOREACH(name, ...) PLAIN(name, __VA_ARGS__), FOREACH(name, "", __VA_ARGS__)
#define FOREACH_SCALARS(name, ...) \
  FOREACH(name, ".Scalar", __VA_ARGS__), FOREACH(name, ".ScalarList", __VA_ARGS__)
#define FOREACH_BINARY(name, ...) \
  FOREACH_SCALARS(name, __VA_ARGS__), FOREACH(name, ".List", __VA_ARGS__)

#endif
