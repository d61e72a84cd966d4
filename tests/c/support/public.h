// Short ways to call the public API, and a small training step written in it.
#ifndef GLIA_TESTS_PUBLIC_H
#define GLIA_TESTS_PUBLIC_H

#include <stdbool.h>

#include "glia/glia.h"

#define T(value) {GLIA_ARG_TENSOR, .tensor = (value)}
#define I(value) {GLIA_ARG_INT, .integer = (value)}
#define R(value) {GLIA_ARG_REAL, .real = (value)}
#define NONE {.kind = GLIA_ARG_NONE}
#define LENGTH(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define INTS(...) \
  {GLIA_ARG_INTS, .integers = (int64_t[]){__VA_ARGS__}, .count = LENGTH(int64_t, __VA_ARGS__)}
#define TENSORS(...)                                            \
  {GLIA_ARG_TENSORS, .tensors = (glia_tensor_t[]){__VA_ARGS__}, \
   .count = LENGTH(glia_tensor_t, __VA_ARGS__)}
#define SHAPE(...) (int)LENGTH(int64_t, __VA_ARGS__), ((int64_t[]){__VA_ARGS__})
#define OP(name, results, result_count, ...)                                                      \
  glia_operator_call(name, (glia_arg_t[]){__VA_ARGS__}, LENGTH(glia_arg_t, __VA_ARGS__), results, \
                     result_count)

glia_status_t test_transpose(glia_tensor_t matrix, glia_tensor_t *out_view);

// Trains a new embedding, norm and classifier with AdamW for two steps, and frees all that it made,
// after a failure too. It draws no random number, so the loss is always the same. 4096 tokens,
// the most, are enough work for the team.
glia_status_t test_train(int tokens, bool compiled, float *out_loss);

#endif
