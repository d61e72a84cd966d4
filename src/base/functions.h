// The element-wise functions. The graph names them, and the kernels implement each for every lane
// type that its row lists. Edge cases (NaN, infinity, signed zero) follow PyTorch's CPU kernels.
#ifndef GLIA_BASE_FUNCTIONS_H
#define GLIA_BASE_FUNCTIONS_H

#include "base/dtype.h"

// Sets of lane types.
enum {
  GLIA_ON_F32 = 1 << GLIA_F32,
  GLIA_ON_INT = 1 << GLIA_I64,
  GLIA_ON_FLOAT = GLIA_ON_F32 | 1 << GLIA_F64,
  GLIA_ON_NUMBER = GLIA_ON_FLOAT | GLIA_ON_INT,
  GLIA_ON_BITS = GLIA_ON_INT | 1 << GLIA_BOOL,
  GLIA_ON_ANY = GLIA_ON_FLOAT | GLIA_ON_BITS,
};

// How a function's types relate to the lane type that it runs on.
typedef enum glia_signature {
  GLIA_SIGNATURE_SAME,     // arguments and result are of the lane type
  GLIA_SIGNATURE_COMPARE,  // the result is bool
  GLIA_SIGNATURE_SELECT,   // the last argument is bool
  GLIA_SIGNATURE_DRAW,     // the result is float32
} glia_signature_t;

// Integer arithmetic wraps. Nothing traps: integer division by zero gives 0, and a shift by a
// negative or too large count gives what shifting all bits out would.
// X(id, name, arity, lanes, signature, commutes)
#define GLIA_FUNCTIONS(X)                                                                      \
  X(NEG, "neg", 1, NUMBER, SAME, 0)                                                            \
  X(ABS, "abs", 1, NUMBER, SAME, 0)                                                            \
  X(NOT, "not", 1, BITS, SAME, 0)                                                              \
  X(FLOOR, "floor", 1, FLOAT, SAME, 0)                                                         \
  X(CEIL, "ceil", 1, FLOAT, SAME, 0)                                                           \
  X(TRUNC, "trunc", 1, FLOAT, SAME, 0)                                                         \
  X(ROUND, "round", 1, FLOAT, SAME, 0) /* ties to even */                                      \
  X(SQRT, "sqrt", 1, FLOAT, SAME, 0)                                                           \
  X(RSQRT, "rsqrt", 1, FLOAT, SAME, 0)                                                         \
  X(EXP, "exp", 1, FLOAT, SAME, 0)                                                             \
  X(EXPM1, "expm1", 1, FLOAT, SAME, 0)                                                         \
  X(LOG, "log", 1, FLOAT, SAME, 0)                                                             \
  X(LOG1P, "log1p", 1, FLOAT, SAME, 0)                                                         \
  X(SIN, "sin", 1, FLOAT, SAME, 0)                                                             \
  X(COS, "cos", 1, FLOAT, SAME, 0)                                                             \
  X(TANH, "tanh", 1, FLOAT, SAME, 0)                                                           \
  X(ERF, "erf", 1, FLOAT, SAME, 0)                                                             \
  X(SIGMOID, "sigmoid", 1, FLOAT, SAME, 0)                                                     \
  X(SILU, "silu", 1, FLOAT, SAME, 0)                                                           \
  X(GELU, "gelu", 1, FLOAT, SAME, 0)                                                           \
  X(GELU_TANH, "gelu_tanh", 1, FLOAT, SAME, 0)                                                 \
  X(SILU_GRAD, "silu_grad", 2, FLOAT, SAME, 0)           /* (gradient, x) */                   \
  X(GELU_GRAD, "gelu_grad", 2, FLOAT, SAME, 0)           /* (gradient, x) */                   \
  X(GELU_TANH_GRAD, "gelu_tanh_grad", 2, FLOAT, SAME, 0) /* (gradient, x) */                   \
  X(DITHER_BF16, "dither_bf16", 2, F32, SAME, 0) /* (x, uniform): rounds x stochastically */   \
  X(DITHER_F16, "dither_f16", 2, F32, SAME, 0)                                                 \
  X(ADD, "add", 2, NUMBER, SAME, 1)                                                            \
  X(SUB, "sub", 2, NUMBER, SAME, 0)                                                            \
  X(MUL, "mul", 2, NUMBER, SAME, 1)                                                            \
  X(DIV, "div", 2, NUMBER, SAME, 0)             /* integers round toward zero */               \
  X(FLOOR_DIV, "floor_div", 2, NUMBER, SAME, 0) /* Python's // */                              \
  X(FMOD, "fmod", 2, NUMBER, SAME, 0)           /* the sign of the dividend */                 \
  X(REMAINDER, "remainder", 2, NUMBER, SAME, 0) /* the sign of the divisor */                  \
  X(POW, "pow", 2, NUMBER, SAME, 0)                                                            \
  X(MAX, "max", 2, ANY, SAME, 0) /* NaN wins; of equals, the first */                          \
  X(MIN, "min", 2, ANY, SAME, 0)                                                               \
  X(AND, "and", 2, BITS, SAME, 1)                                                              \
  X(OR, "or", 2, BITS, SAME, 1)                                                                \
  X(XOR, "xor", 2, BITS, SAME, 1)                                                              \
  X(SHIFT_LEFT, "shift_left", 2, INT, SAME, 0)                                                 \
  X(SHIFT_RIGHT, "shift_right", 2, INT, SAME, 0)                                               \
  X(EQ, "eq", 2, ANY, COMPARE, 1)                                                              \
  X(NE, "ne", 2, ANY, COMPARE, 1)                                                              \
  X(LT, "lt", 2, ANY, COMPARE, 0)                                                              \
  X(LE, "le", 2, ANY, COMPARE, 0)                                                              \
  X(FMA, "fma", 3, NUMBER, SAME, 0)      /* a * b + c, rounded once where the ISA can */       \
  X(LERP, "lerp", 3, FLOAT, SAME, 0)     /* (start, end, weight), exact at both ends */        \
  X(SELECT, "select", 3, ANY, SELECT, 0) /* c ? a : b */                                       \
  X(UNIFORM, "uniform", 3, INT, DRAW, 0) /* (index, seed, offset): 24 random bits in [0, 1) */ \
  X(RANDOM_BITS, "random_bits", 3, INT, SAME, 0) /* (index, seed, offset): 64 random bits */

#define GLIA_FUNCTION_ID(id, ...) GLIA_FN_##id,
typedef enum glia_function { GLIA_FUNCTIONS(GLIA_FUNCTION_ID) GLIA_FN_COUNT } glia_function_t;
#undef GLIA_FUNCTION_ID

typedef struct glia_function_info {
  const char *name;
  int arity;
  unsigned lanes;
  glia_signature_t signature;
  bool commutes;
} glia_function_info_t;

extern const glia_function_info_t glia_functions[GLIA_FN_COUNT];

// The type of `function`'s result when it runs on `lane`.
glia_dtype_t glia_function_result(glia_function_t function, glia_dtype_t lane);

#endif
