// Layer norm and RMS norm, row by row: the first pass brings a row into the cache, and the others
// find it there.
#include "kernels/rows_simd.h"
#include "kernels/simd/row.h"

typedef struct moments {
  float mean, rstd;
} moments_t;

// The variance is taken around a first estimate of the mean, so nothing cancels. What the
// deviations still sum to corrects both, and makes the mean of a constant row exact.
GLIA_INLINE moments_t moments(const glia_norm_t *norm, row_t x) {
  int64_t width = norm->width, next_row = norm->x.stride[0];
  double share = 1 / (double)width, deviations = 0, squares = 0;
  float estimate = norm->mean.data ? (float)(row_sum(x, width) * share) : 0;
  for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
    partials_t sum = partials_start(0), square_sum = sum;
    FOR_VECTORS(begin, glia_min(begin + ROW_BLOCK, width), {
      row_prefetch(x, next_row + i);
      vec_t deviation = vec_pad(row_load(x, i, n) - estimate, n, 0);
      sum = partials_add(sum, deviation);
      square_sum = partials_add_product(square_sum, deviation, deviation);
    });
    deviations += partials_sum(sum);
    squares += partials_sum(square_sum);
  }
  double shift = norm->mean.data ? deviations * share : 0;
  double variance = squares * share - shift * shift;
  return (moments_t){(float)(estimate + shift),
                     (float)(1 / sqrt((variance < 0 ? 0 : variance) + norm->eps))};
}

GLIA_INLINE void forward_rows(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                              const float *bias, bool all_f32) {
  const int64_t width = norm->width;
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t x = row_of(&norm->x, row, all_f32), y = row_of(&norm->y, row, all_f32);
    moments_t found = moments(norm, x);
    if (norm->mean.data) vector_set(&norm->mean, row, found.mean);
    if (norm->rstd.data) vector_set(&norm->rstd, row, found.rstd);
    FOR_VECTORS(0, width, {
      vec_t normal = (row_load(x, i, n) - found.mean) * found.rstd;
      row_store(y, i, vec_fma(normal, vec_load(weight + i), vec_load(bias + i)), n);
    });
  }
}

static void forward(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                    const float *bias) {
  if (norm->x.dtype == GLIA_F32 && norm->y.dtype == GLIA_F32) {
    forward_rows(norm, rows, weight, bias, true);
  } else {
    forward_rows(norm, rows, weight, bias, false);
  }
}

// With g = grad_y * weight: grad_x = rstd * (g - mean(g) - normal * mean(g * normal)), where RMS
// norm leaves out mean(g).
GLIA_INLINE void backward_rows(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                               float *grad_weight, float *grad_bias, bool all_f32) {
  const int64_t width = norm->width, next_x = norm->x.stride[0], next_grad = norm->grad_y.stride[0];
  const double share = 1 / (double)width;
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t x = row_of(&norm->x, row, all_f32), grad_y = row_of(&norm->grad_y, row, all_f32);
    float mean = norm->mean.data ? vector_get(&norm->mean, row) : 0;
    float rstd = vector_get(&norm->rstd, row);
    double total = 0, product_total = 0;
    for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
      partials_t sum = partials_start(0), product_sum = sum;
      FOR_VECTORS(begin, glia_min(begin + ROW_BLOCK, width), {
        row_prefetch(x, next_x + i);
        row_prefetch(grad_y, next_grad + i);
        vec_t normal = vec_pad((row_load(x, i, n) - mean) * rstd, n, 0);
        vec_t gradient = row_load(grad_y, i, n);
        vec_store(grad_weight + i, vec_fma(gradient, normal, vec_load(grad_weight + i)));
        vec_store(grad_bias + i, gradient + vec_load(grad_bias + i));
        vec_t weighted = gradient * vec_load(weight + i);
        sum = partials_add(sum, weighted);
        product_sum = partials_add_product(product_sum, weighted, normal);
      });
      total += partials_sum(sum);
      product_total += partials_sum(product_sum);
    }
    if (!norm->grad_x.data) continue;
    row_t grad_x = row_of(&norm->grad_x, row, all_f32);
    float offset = norm->mean.data ? (float)(total * share) : 0;
    float slope = (float)(product_total * share);
    FOR_VECTORS(0, width, {
      vec_t normal = (row_load(x, i, n) - mean) * rstd;
      vec_t weighted = row_load(grad_y, i, n) * vec_load(weight + i);
      row_store(grad_x, i, (weighted - offset - normal * slope) * rstd, n);
    });
  }
}

static void backward(const glia_norm_t *norm, glia_range_t rows, const float *weight,
                     float *grad_weight, float *grad_bias) {
  if (norm->x.dtype == GLIA_F32 && norm->grad_y.dtype == GLIA_F32 &&
      norm->grad_x.dtype == GLIA_F32) {
    backward_rows(norm, rows, weight, grad_weight, grad_bias, true);
  } else {
    backward_rows(norm, rows, weight, grad_weight, grad_bias, false);
  }
}

const glia_norm_simd_t GLIA_SIMD(glia_norm_simd) = {forward, backward};
