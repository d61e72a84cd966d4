// Layer norm and RMS norm, which is the same without a mean.
//
// The statistics have the lane type, as on CUDA. What the NORM instructions do not take (float64,
// and empty tensors) is composed of MAPs, since RMS norm has no CPU kernel to decline to.
#include <float.h>

#include "lower/map.h"
#include "lower/mean.h"
#include "lower/operators.h"

// Matrices [R, W], statistics [R] and parameters [W]. Any but x and rstd may be absent.
typedef struct norm {
  glia_builder_t *builder;
  int split;  // the first normalized dimension
  glia_view_t x, weight, bias, mean, rstd;
  glia_view_t y;                                       // forward only
  glia_view_t grad_y, grad_x, grad_weight, grad_bias;  // backward only
} norm_t;

enum { RMS, LAYER };

static bool read_input(norm_t *n, const glia_view_t *x, const glia_value_t *normalized) {
  REQUIRE(x && is_float(x->dtype) && normalized->count >= 1 && normalized->count <= x->ndim);
  n->split = x->ndim - (int)normalized->count;
  for (int d = n->split; d < x->ndim; d++) {
    REQUIRE(x->shape[d] == normalized->items[d - n->split].integer);
  }
  n->x = glia_build_matrix(n->builder, x, n->split);
  return true;
}

static bool read_parameter(const norm_t *n, const glia_view_t *x, int argument, glia_view_t *out) {
  const glia_view_t *given = tensor_at(n->builder, argument);
  if (!given) return !is_given(n->builder, argument);
  REQUIRE(is_float(given->dtype) && given->ndim == x->ndim - n->split);
  for (int d = 0; d < given->ndim; d++) REQUIRE(given->shape[d] == x->shape[n->split + d]);
  // On the lazy device a wider parameter widens the result, so the caller converts x.
  REQUIRE(n->builder->row->variant == RMS || given->dtype == x->dtype ||
          (given->dtype == glia_dtype_lane(x->dtype) && !n->builder->call->lazy));
  *out = glia_build_reshaped(n->builder, given, GLIA_LAYOUT(given->dtype, n->x.shape[1]));
  return true;
}

// The weight is argument `first`, and a layer norm's bias the next.
static bool read_parameters(norm_t *n, const glia_view_t *x, int first) {
  n->weight = n->bias = GLIA_NO_VIEW;
  REQUIRE(read_parameter(n, x, first, &n->weight));
  REQUIRE(n->builder->row->variant == RMS || read_parameter(n, x, first + 1, &n->bias));
  return !is_present(&n->weight) || !is_present(&n->bias) || n->weight.dtype == n->bias.dtype;
}

static bool suits_kernel(const norm_t *n) {
  return !is_empty(&n->x) && is_kernel_float(n->x.dtype) &&
         (!is_present(&n->weight) || is_kernel_float(n->weight.dtype));
}

static glia_term_t load_per_row(glia_map_t *m, const glia_view_t *statistic) {
  glia_view_t column = glia_view_unsqueeze(statistic, 1);
  return load(m, &column);
}

// Ends a map over x by averaging `term` along each row, into a new [R] tensor.
static glia_view_t average_rows(glia_map_t *m, glia_term_t term) {
  glia_dtype_t lane = glia_dtype_lane(m->dtype);
  glia_view_t averages = glia_build_temporary(m->builder, GLIA_LAYOUT(lane, m->shape[0]));
  glia_view_t column = glia_view_unsqueeze(&averages, 1);
  glia_map_reduce(m, &column, GLIA_FN_ADD, divide(m, term, constant(m, (double)m->shape[1])));
  return averages;
}

// These two begin a map over x.
static glia_term_t begin_centered(glia_map_t *m, const norm_t *n) {
  glia_map_begin(m, n->builder, &n->x, n->x.dtype);
  glia_term_t x = load(m, &n->x);
  return is_present(&n->mean) ? sub(m, x, load_per_row(m, &n->mean)) : x;
}

static glia_term_t begin_normalized(glia_map_t *m, const norm_t *n) {
  glia_term_t centered = begin_centered(m, n);
  return mul(m, centered, load_per_row(m, &n->rstd));
}

static glia_term_t weighted(glia_map_t *m, const norm_t *n, glia_term_t x) {
  return is_present(&n->weight) ? mul(m, x, load(m, &n->weight)) : x;
}

static void compose_forward(const norm_t *n, double eps) {
  glia_map_t m;
  if (is_present(&n->mean)) {
    glia_view_t column = glia_view_unsqueeze(&n->mean, 1);
    glia_view_t mean = glia_build_exact_mean(n->builder, &n->x, &column);
    glia_build_copy(n->builder, &column, &mean);
  }
  glia_view_t variance = average_rows(&m, square(&m, begin_centered(&m, n)));
  glia_map_begin(&m, n->builder, &n->rstd, n->x.dtype);
  glia_map_finish(&m, &n->rstd,
                  unary(&m, GLIA_FN_RSQRT, add(&m, load(&m, &variance), constant(&m, eps))));
  glia_term_t y = weighted(&m, n, begin_normalized(&m, n));
  glia_map_finish(&m, &n->y, is_present(&n->bias) ? add(&m, y, load(&m, &n->bias)) : y);
}

static void compose_input_gradient(const norm_t *n) {
  glia_map_t m;
  glia_term_t normalized = begin_normalized(&m, n);
  glia_view_t slope = average_rows(&m, mul(&m, normalized, weighted(&m, n, load(&m, &n->grad_y))));
  glia_view_t shift = GLIA_NO_VIEW;
  if (is_present(&n->mean)) {
    glia_map_begin(&m, n->builder, &n->x, n->x.dtype);
    shift = average_rows(&m, weighted(&m, n, load(&m, &n->grad_y)));
  }
  normalized = begin_normalized(&m, n);
  glia_term_t grad = weighted(&m, n, load(&m, &n->grad_y));
  grad = sub(&m, grad, mul(&m, normalized, load_per_row(&m, &slope)));
  if (is_present(&shift)) grad = sub(&m, grad, load_per_row(&m, &shift));
  glia_map_finish(&m, &n->grad_x, mul(&m, grad, load_per_row(&m, &n->rstd)));
}

static void compose_backward(const norm_t *n) {
  glia_map_t m;
  if (is_present(&n->grad_x)) compose_input_gradient(n);
  if (is_present(&n->grad_weight)) {
    glia_term_t normalized = begin_normalized(&m, n);
    glia_map_reduce(&m, &n->grad_weight, GLIA_FN_ADD, mul(&m, normalized, load(&m, &n->grad_y)));
  }
  if (is_present(&n->grad_bias)) {
    glia_map_begin(&m, n->builder, &n->x, n->x.dtype);
    glia_map_reduce(&m, &n->grad_bias, GLIA_FN_ADD, load(&m, &n->grad_y));
  }
}

// A new row-major result with the shape of `like`, seen with the shape of `flat`.
static glia_view_t flat_result(glia_builder_t *b, int index, const glia_view_t *like,
                               glia_view_t flat) {
  glia_view_t result = glia_build_result(b, index, glia_layout_contiguous(like, flat.dtype));
  return glia_build_reshaped(b, &result, flat);
}

// (x, normalized_shape, weight, bias, eps) -> (y, mean, rstd); RMS norm has no bias and no mean.
static bool lower_forward(glia_builder_t *b) {
  bool layer = b->row->variant == LAYER;
  const glia_view_t *x = tensor_at(b, 0);
  norm_t n;
  n.builder = b;
  REQUIRE(read_input(&n, x, &b->arguments[1]) && read_parameters(&n, x, 2));
  REQUIRE(!layer || n.x.shape[1] > 0);
  double eps = x->dtype == GLIA_F64 ? DBL_EPSILON : FLT_EPSILON;
  if (is_given(b, 3 + layer)) eps = real_at(b, 3 + layer);

  glia_view_t kept = *x, per_row = GLIA_LAYOUT(glia_dtype_lane(x->dtype), n.x.shape[0]);
  for (int d = n.split; d < x->ndim; d++) kept.shape[d] = 1;
  n.y = flat_result(b, 0, x, n.x);
  n.mean = layer ? flat_result(b, 1, &kept, per_row) : GLIA_NO_VIEW;
  n.rstd = flat_result(b, 1 + layer, &kept, per_row);
  if (suits_kernel(&n)) {
    glia_build(
        b, (glia_instruction_t){GLIA_OP_NORM, VIEWS(3, n.y, n.mean, n.rstd, n.x, n.weight, n.bias),
                                ATTRIBUTES({.real = eps})});
  } else {
    compose_forward(&n, eps);
  }
  return true;
}

static bool read_statistic(const norm_t *n, int argument, glia_view_t *out) {
  const glia_view_t *given = tensor_at(n->builder, argument);
  REQUIRE(given && is_float(given->dtype) && glia_view_count(given) == n->x.shape[0]);
  *out = glia_build_converted(n->builder, given, glia_dtype_lane(n->x.dtype));
  *out = glia_build_reshaped(n->builder, out, GLIA_LAYOUT(out->dtype, n->x.shape[0]));
  return true;
}

// (grad_y, x, normalized_shape, mean, rstd, weight, bias, wanted) -> the three gradients; RMS norm
// has no mean and no bias.
static bool lower_backward(glia_builder_t *b) {
  bool layer = b->row->variant == LAYER;
  const glia_view_t *grad_y = tensor_at(b, 0), *x = tensor_at(b, 1);
  const glia_value_t *wanted = &b->arguments[b->argument_count - 1];
  norm_t n;
  n.builder = b;
  n.mean = n.grad_x = n.grad_weight = n.grad_bias = GLIA_NO_VIEW;
  REQUIRE(read_input(&n, x, &b->arguments[2]) && read_parameters(&n, x, 4 + layer));
  REQUIRE(grad_y && glia_view_same_shape(grad_y, x) && grad_y->dtype == x->dtype);
  REQUIRE(wanted->count == 2 + layer && read_statistic(&n, 3 + layer, &n.rstd));
  REQUIRE(!layer || read_statistic(&n, 3, &n.mean));
  n.grad_y = glia_build_matrix(b, grad_y, n.split);

  if (wanted->items[0].integer) n.grad_x = flat_result(b, 0, x, n.x);
  if (wanted->items[1].integer && is_present(&n.weight)) {
    n.grad_weight = flat_result(b, 1, tensor_at(b, 4 + layer), n.weight);
  }
  if (layer && wanted->items[2].integer && is_present(&n.bias)) {
    n.grad_bias = flat_result(b, 2, tensor_at(b, 6), n.bias);
  }
  if (!suits_kernel(&n)) {
    compose_backward(&n);
  } else if (is_present(&n.grad_x) || is_present(&n.grad_weight) || is_present(&n.grad_bias)) {
    glia_build(b, (glia_instruction_t){GLIA_OP_NORM_BACKWARD,
                                       VIEWS(3, n.grad_x, n.grad_weight, n.grad_bias, n.grad_y, n.x,
                                             n.weight, n.mean, n.rstd)});
  }
  return true;
}

static const glia_operator_t rows[] = {
    ROW("native_layer_norm", GLIA_NEW, lower_forward, LAYER),
    ROW("native_layer_norm_backward", GLIA_NEW, lower_backward, LAYER),
    ROW("_fused_rms_norm", GLIA_NEW, lower_forward, RMS),
    ROW("_fused_rms_norm_backward", GLIA_NEW, lower_backward, RMS),
};

const glia_family_t glia_norm_family = {rows, GLIA_COUNT(rows)};
