// One step of Adam or AdamW in a single pass over memory.
#ifndef GLIA_KERNELS_ADAMW_H
#define GLIA_KERNELS_ADAMW_H

#include "kernels/operand.h"

//   g = grad * grad_scale
//   mean = lerp(mean, g, mean_weight)
//   square = square * square_decay + square_weight * g * g
//   param = param * param_decay + step * mean / (sqrt(square) / correction + eps)
typedef struct glia_adamw {
  int64_t count;
  glia_dtype_t dtype;  // a float type, of all five dense arrays
  void *param, *mean, *square;
  const void *grad;
  void *scaled_grad;  // optional: receives g, and may be `grad`
  float grad_scale, mean_weight, square_decay, square_weight, param_decay, step, correction, eps;
} glia_adamw_t;

void glia_adamw_run(const glia_adamw_t *update, glia_worker_t *worker);

#endif
