// Softmax, log-softmax and cross-entropy, row by row.
//
// Gradients become zero where they would be subnormal: a confident model has many, and they would
// slow down these kernels and the matmuls that follow. Probabilities do not, since a script may
// take their logarithm.
// Maxima ignore NaN, which reaches the whole row through its sum.
#include <float.h>

#include "kernels/rows_simd.h"
#include "kernels/simd/row.h"
#include "kernels/simd/vec_math.h"

// probability * factor, or zero in place of a subnormal. The test is scaled so as not to make one.
GLIA_INLINE vec_t flushed_product(vec_t probability, vec_t factor) {
  ivec_t vanishes = vec_abs(probability * 0x1p60F * factor) < FLT_MIN * 0x1p60F;
  return vec_keep(~vanishes, probability) * factor;
}

// The same for one factor and many probabilities, given vanishing_point(factor).
GLIA_INLINE vec_t flushed_multiple(vec_t probability, float factor, float least) {
  return vec_keep(~(probability < least), probability) * factor;
}

GLIA_INLINE float vanishing_point(float factor) {
  return fabsf(factor) < 1 ? FLT_MIN / fabsf(factor) : 0;
}

GLIA_INLINE float maximum_of(row_t x, int64_t begin, int64_t end) {
  partials_t most = partials_start(-INFINITY);
  FOR_VECTORS(begin, end, {
    most = partials_turn(most, vec_max(vec_pad(row_load(x, i, n), n, -INFINITY), most.next));
  });
  return vec_reduce_max(vec_max(vec_max(most.next, most.second), most.third));
}

// What to subtract before exp. A stretch of nothing but -infinity must not make the sum NaN.
GLIA_INLINE float reference_for(float maximum) {
  return maximum == -INFINITY ? 0 : maximum;
}

typedef struct normalizer {
  float maximum;
  double sum;  // of exp(x - maximum)
} normalizer_t;

// Reads the row from memory once: the sum is rescaled whenever a block raises the maximum.
GLIA_INLINE normalizer_t normalizer_of(row_t x, int64_t width, int64_t next_row) {
  normalizer_t found = {-INFINITY, 0};
  for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
    int64_t end = glia_min(begin + ROW_BLOCK, width);
    int64_t ahead = (end < width ? end : next_row) - begin;
    float maximum = maximum_of(x, begin, end);
    if (maximum > found.maximum) {
      if (found.sum > 0) found.sum *= exp((double)found.maximum - maximum);
      found.maximum = maximum;
    }
    float reference = reference_for(found.maximum);
    partials_t sum = partials_start(0);
    FOR_VECTORS(begin, end, {
      row_prefetch(x, ahead + i);
      sum = partials_add(sum, vec_pad(vec_exp_clamped(row_load(x, i, n) - reference), n, 0));
    });
    found.sum += partials_sum(sum);
  }
  return found;
}

// The sum is 0 only for a row of nothing but -infinity.
GLIA_INLINE float scale_for(double sum, glia_softmax_kind_t kind) {
  if (sum == 0) return kind == GLIA_SOFTMAX_SAFE ? 0 : NAN;
  return (float)(1 / sum);
}

// `exponentials` is a float32 row, which holds them until their sum is known. It may be `y`.
GLIA_INLINE void plain_forward(const glia_softmax_t *softmax, row_t x, row_t y,
                               row_t exponentials) {
  const int64_t width = softmax->width, next_row = softmax->x.stride[0];
  float reference = reference_for(maximum_of(x, 0, width));
  double total = 0;
  ivec_t lost = {0};  // where the cheap exp gave 0 for a number that float32 holds
  for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
    partials_t sum = partials_start(0);
    FOR_VECTORS(begin, glia_min(begin + ROW_BLOCK, width), {
      row_prefetch(x, next_row + i);
      vec_t difference = row_load(x, i, n) - reference;
      lost |= (difference < -87.0F) & (difference > -104.0F);
      vec_t e = vec_pad(vec_exp_nonpositive(difference), n, 0);
      row_store(exponentials, i, e, n);
      sum = partials_add(sum, e);
    });
    total += partials_sum(sum);
  }
  float scale = scale_for(total, softmax->kind);
  if (vec_any(lost)) {
    FOR_VECTORS(0, width, row_store(y, i, vec_exp(row_load(x, i, n) - reference) * scale, n););
  } else {
    FOR_VECTORS(0, width, row_store(y, i, row_load(exponentials, i, n) * scale, n););
  }
}

GLIA_INLINE void log_forward(const glia_softmax_t *softmax, row_t x, row_t y) {
  const int64_t width = softmax->width;
  normalizer_t found = normalizer_of(x, width, softmax->x.stride[0]);
  float log_sum = logf((float)found.sum);
  FOR_VECTORS(0, width, row_store(y, i, row_load(x, i, n) - found.maximum - log_sum, n););
}

GLIA_INLINE void forward_rows(const glia_softmax_t *softmax, glia_range_t rows, float *scratch,
                              bool all_f32) {
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t x = row_of(&softmax->x, row, all_f32), y = row_of(&softmax->y, row, all_f32);
    if (softmax->kind == GLIA_SOFTMAX_LOG) {
      log_forward(softmax, x, y);
    } else {
      plain_forward(softmax, x, y, (row_t){y.dtype == GLIA_F32 ? y.data : scratch, GLIA_F32});
    }
  }
}

static void forward(const glia_softmax_t *softmax, glia_range_t rows, float *scratch) {
  if (softmax->x.dtype == GLIA_F32 && softmax->y.dtype == GLIA_F32) {
    forward_rows(softmax, rows, scratch, true);
  } else {
    forward_rows(softmax, rows, scratch, false);
  }
}

// grad_x = y * (grad_y - dot(grad_y, y))
GLIA_INLINE void plain_backward(row_t grad_x, row_t grad_y, row_t y, int64_t width) {
  double total = 0;
  for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
    partials_t sum = partials_start(0);
    FOR_VECTORS(begin, glia_min(begin + ROW_BLOCK, width),
                { sum = partials_add_product(sum, row_load(grad_y, i, n), row_load(y, i, n)); });
    total += partials_sum(sum);
  }
  float dot = (float)total;
  FOR_VECTORS(0, width, {
    row_store(grad_x, i, flushed_product(row_load(y, i, n), row_load(grad_y, i, n) - dot), n);
  });
}

// grad_x = grad_y - exp(y) * sum(grad_y). The caller's y need not be a true log-probability.
GLIA_INLINE void log_backward(row_t grad_x, row_t grad_y, row_t y, int64_t width) {
  float sum = (float)row_sum(grad_y, width), least = vanishing_point(sum);
  FOR_VECTORS(0, width, {
    vec_t logarithm = row_load(y, i, n);
    ivec_t counts = ~(logarithm < -87.0F);
    vec_t probability = vec_keep(counts, vec_exp(vec_keep(counts, logarithm)));
    row_store(grad_x, i, row_load(grad_y, i, n) - flushed_multiple(probability, sum, least), n);
  });
}

GLIA_INLINE void backward_rows(const glia_softmax_t *softmax, glia_range_t rows, bool all_f32) {
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t y = row_of(&softmax->y, row, all_f32), grad_y = row_of(&softmax->grad_y, row, all_f32);
    row_t grad_x = row_of(&softmax->grad_x, row, all_f32);
    if (softmax->kind == GLIA_SOFTMAX_LOG) {
      log_backward(grad_x, grad_y, y, softmax->width);
    } else {
      plain_backward(grad_x, grad_y, y, softmax->width);
    }
  }
}

static void backward(const glia_softmax_t *softmax, glia_range_t rows) {
  if (softmax->y.dtype == GLIA_F32 && softmax->grad_y.dtype == GLIA_F32 &&
      softmax->grad_x.dtype == GLIA_F32) {
    backward_rows(softmax, rows, true);
  } else {
    backward_rows(softmax, rows, false);
  }
}

// The row's target, or -1 if it has none.
GLIA_INLINE int64_t target_of(const glia_cross_entropy_t *loss, int64_t row) {
  int64_t target = ((const int64_t *)loss->target.data)[row * loss->target.stride[0]];
  return target >= 0 && target < loss->width ? target : -1;
}

GLIA_INLINE float *saved(const glia_cross_entropy_t *loss, int64_t row, int64_t column) {
  const int64_t *stride = loss->normalizer.stride;
  return (float *)loss->normalizer.data + row * stride[0] + column * stride[1];
}

GLIA_INLINE void loss_forward_rows(const glia_cross_entropy_t *loss, glia_range_t rows,
                                   bool all_f32) {
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t x = row_of(&loss->x, row, all_f32);
    normalizer_t found = normalizer_of(x, loss->width, loss->x.stride[0]);
    float log_sum = logf((float)found.sum);
    if (loss->normalizer.data) {
      *saved(loss, row, 0) = found.maximum;
      *saved(loss, row, 1) = log_sum;
    }
    int64_t target = target_of(loss, row);
    float picked =
        target < 0 ? 0 : glia_float_get(x.dtype, x.data, target) - found.maximum - log_sum;
    vector_set(&loss->picked, row, picked);
  }
}

static void loss_forward(const glia_cross_entropy_t *loss, glia_range_t rows) {
  if (loss->x.dtype == GLIA_F32) {
    loss_forward_rows(loss, rows, true);
  } else {
    loss_forward_rows(loss, rows, false);
  }
}

GLIA_INLINE void loss_backward_rows(const glia_cross_entropy_t *loss, glia_range_t rows,
                                    bool all_f32) {
  const int64_t width = loss->width;
  for (int64_t row = rows.begin; row < rows.end; row++) {
    row_t x = row_of(&loss->x, row, all_f32), grad_x = row_of(&loss->grad_x, row, all_f32);
    float maximum = loss->normalizer.data ? *saved(loss, row, 0) : 0;
    float log_sum = loss->normalizer.data ? *saved(loss, row, 1) : 0;
    int64_t target = target_of(loss, row);
    float gradient = target < 0 ? 0 : vector_get(&loss->grad_picked, row);
    float picked = target < 0 ? 0 : glia_float_get(x.dtype, x.data, target) - maximum - log_sum;
    float least = vanishing_point(gradient);
    FOR_VECTORS(0, width, {
      row_prefetch(x, i + ROW_BLOCK / 4);
      vec_t probability = vec_exp_nonpositive(row_load(x, i, n) - maximum - log_sum);
      row_store(grad_x, i, flushed_multiple(probability, 0 - gradient, least), n);
    });
    if (target < 0) continue;
    glia_float_set(grad_x.dtype, grad_x.data, target, gradient - gradient * expf(picked));
  }
}

static void loss_backward(const glia_cross_entropy_t *loss, glia_range_t rows) {
  if (loss->x.dtype == GLIA_F32 && loss->grad_x.dtype == GLIA_F32) {
    loss_backward_rows(loss, rows, true);
  } else {
    loss_backward_rows(loss, rows, false);
  }
}

const glia_softmax_simd_t GLIA_SIMD(glia_softmax_simd) = {forward, backward, loss_forward,
                                                          loss_backward};
