// The loop of AdamW. Memory sets its speed, so it can afford true square roots and divisions.
#include "kernels/adamw_simd.h"
#include "kernels/simd/loops.h"

// `update` is a copy, which the stores cannot be taken to change.
GLIA_INLINE void run_as(glia_dtype_t dtype, glia_adamw_t update, glia_range_t elements) {
  // lerp starts from the nearer end, and so is exact at both.
  bool from_mean = fabsf(update.mean_weight) < 0.5F;
  vec_t reach = vec_splat(from_mean ? update.mean_weight : update.mean_weight - 1);
  for (int64_t i = elements.begin; i < elements.end; i += VEC_LANES) {
    int64_t n = elements.end - i;
    vec_t grad = vec_load_up_to(dtype, update.grad, i, n) * update.grad_scale;
    vec_t mean = vec_load_up_to(dtype, update.mean, i, n);
    vec_t square = vec_load_up_to(dtype, update.square, i, n) * update.square_decay;
    vec_t param = vec_load_up_to(dtype, update.param, i, n) * update.param_decay;
    mean = vec_fma(reach, grad - mean, from_mean ? mean : grad);
    square = vec_fma(update.square_weight * grad, grad, square);
    param += update.step * mean / (vec_sqrt(square) / update.correction + update.eps);
    if (update.scaled_grad) vec_store_up_to(dtype, update.scaled_grad, i, grad, n);
    vec_store_up_to(dtype, update.mean, i, mean, n);
    vec_store_up_to(dtype, update.square, i, square, n);
    vec_store_up_to(dtype, update.param, i, param, n);
  }
}

static void run(const glia_adamw_t *update, glia_range_t elements) {
  switch (update->dtype) {
    case GLIA_BF16: run_as(GLIA_BF16, *update, elements); break;
    case GLIA_F16: run_as(GLIA_F16, *update, elements); break;
    default: run_as(GLIA_F32, *update, elements); break;
  }
}

const glia_adamw_simd_t GLIA_SIMD(glia_adamw_simd) = {run};
