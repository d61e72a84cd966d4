// Loss functions.
//
// The negative log-likelihood PICKs straight from its input and SPREADs straight into its gradient,
// so that the compiler can join each to the log-softmax beside it.
#include "lower/map.h"
#include "lower/operators.h"
#include "lower/rows.h"

// PyTorch's numbers for a loss's `reduction`.
enum { NONE, MEAN, SUM };

// The variant: x is [C] or [N, C], or it is [N, C, H, W].
enum { VECTORS, IMAGES };

// The arguments that both directions share: (x, target, weight, reduction, ignore_index).
typedef struct likelihood {
  const glia_view_t *x;
  int class_dim;
  int64_t reduction;
  glia_view_t shape;    // of the target
  glia_view_t target;   // [R], checked: -1 where ignored
  glia_view_t weights;  // [R] of each target's class, 0 where ignored; or absent
} likelihood_t;

static bool read_likelihood(glia_builder_t *b, int first, likelihood_t *l) {
  const glia_view_t *x = tensor_at(b, first), *target = tensor_at(b, first + 1);
  const glia_view_t *weight = tensor_at(b, first + 2);
  REQUIRE(x && target && is_optional_tensor(b, first + 2) && is_float(x->dtype));
  REQUIRE(b->row->variant == IMAGES ? x->ndim == 4 : x->ndim == 1 || x->ndim == 2);
  l->x = x;
  l->class_dim = x->ndim > 1;
  l->reduction = integer_at(b, first + 3);
  l->shape = glia_view_move_last(x, l->class_dim);
  int64_t classes = l->shape.shape[--l->shape.ndim], count = glia_view_count(target);
  REQUIRE(target->dtype == GLIA_I64 && glia_view_same_shape(target, &l->shape) && classes > 0);
  REQUIRE(l->reduction >= NONE && l->reduction <= SUM);

  l->target = glia_build_check(b, target, GLIA_CHECK_TARGET, classes, integer_at(b, first + 4));
  l->target = glia_build_reshaped(b, &l->target, GLIA_LAYOUT(GLIA_I64, count));
  l->weights = GLIA_NO_VIEW;
  if (!weight) return true;
  REQUIRE(weight->dtype == x->dtype && weight->ndim == 1 && weight->shape[0] == classes);
  glia_view_t table = *weight;
  REQUIRE(glia_view_broadcast(&table, 2, (int64_t[]){count, classes}));
  l->weights = glia_build_temporary(b, GLIA_LAYOUT(x->dtype, count));
  glia_build(b, (glia_instruction_t){GLIA_OP_GATHER, VIEWS(1, l->weights, table, l->target)});
  return true;
}

static glia_term_t weigh(glia_map_t *m, const likelihood_t *l, glia_term_t x) {
  return is_present(&l->weights) ? mul(m, x, load(m, &l->weights)) : x;
}

static void sum_weights(glia_builder_t *b, const likelihood_t *l, const glia_view_t *total) {
  glia_map_t m;
  glia_map_begin(&m, b, &l->target, total->dtype);
  glia_term_t weight = is_present(&l->weights)
                           ? load(&m, &l->weights)
                           : at_most(&m, integer_constant(&m, 0), glia_map_load(&m, &l->target));
  glia_map_reduce(&m, total, GLIA_FN_ADD, weight);
}

// -> (loss, total_weight)
static bool lower_nll_forward(glia_builder_t *b) {
  likelihood_t l;
  REQUIRE(read_likelihood(b, 0, &l));
  glia_dtype_t dtype = l.x->dtype, lane = glia_dtype_lane(dtype);
  glia_view_t x = glia_rows_read(b, l.x, l.class_dim);
  glia_view_t picked = glia_build_temporary(b, glia_layout_contiguous(&l.target, dtype));
  glia_build(b, (glia_instruction_t){GLIA_OP_PICK, VIEWS(1, picked, x, l.target)});

  bool per_sample = l.reduction == NONE && l.x->ndim > 1;
  glia_view_t loss = glia_build_result(
      b, 0, per_sample ? glia_layout_contiguous(&l.shape, dtype) : scalar_layout(dtype));
  glia_view_t total_weight = glia_build_result(b, 1, scalar_layout(dtype));
  glia_map_t m;
  glia_map_begin(&m, b, &picked, dtype);
  // Subtracting gives an ignored sample +0.
  glia_term_t each = sub(&m, constant(&m, 0), weigh(&m, &l, load(&m, &picked)));
  if (per_sample) {
    loss = glia_build_reshaped(b, &loss, picked);
    glia_map_finish(&m, &loss, each);
    glia_build_fill(b, &total_weight, 0);
  } else if (l.reduction != MEAN) {
    glia_map_reduce(&m, &loss, GLIA_FN_ADD, each);
    sum_weights(b, &l, &total_weight);
  } else {
    glia_view_t total = glia_build_temporary(b, scalar_layout(lane)), divisor = total_weight;
    if (dtype != lane) divisor = glia_build_temporary(b, scalar_layout(lane));
    glia_map_reduce(&m, &total, GLIA_FN_ADD, each);
    sum_weights(b, &l, &divisor);
    glia_build_copy(b, &total_weight, &divisor);
    glia_map_begin(&m, b, &loss, dtype);
    glia_map_finish(&m, &loss, divide(&m, load(&m, &total), load(&m, &divisor)));
  }
  return true;
}

// (grad_loss, the shared five, total_weight)
static bool lower_nll_backward(glia_builder_t *b) {
  const glia_view_t *grad = tensor_at(b, 0), *total_weight = tensor_at(b, 6);
  likelihood_t l;
  REQUIRE(grad && total_weight && read_likelihood(b, 1, &l));
  glia_dtype_t dtype = l.x->dtype;
  REQUIRE(grad->dtype == dtype && total_weight->dtype == dtype && total_weight->ndim == 0);
  REQUIRE(l.reduction == NONE ? glia_view_same_shape(grad, &l.shape) : grad->ndim == 0);
  glia_view_t flat_grad = grad->ndim ? glia_build_reshaped(b, grad, l.target) : *grad;
  glia_view_t divisor = *total_weight;
  if (l.reduction == MEAN && dtype == GLIA_F16) {  // which cannot count past 65,504 targets
    divisor = glia_build_temporary(b, scalar_layout(GLIA_F32));
    sum_weights(b, &l, &divisor);
  }

  glia_view_t values = glia_build_temporary(b, glia_layout_contiguous(&l.target, dtype));
  glia_map_t m;
  glia_map_begin(&m, b, &values, dtype);
  glia_term_t value = unary(&m, GLIA_FN_NEG, load(&m, &flat_grad));
  if (l.reduction == MEAN) value = divide(&m, value, load(&m, &divisor));
  glia_map_finish(&m, &values, weigh(&m, &l, value));

  glia_view_t result = glia_build_result(b, 0, glia_layout_contiguous(l.x, dtype));
  glia_view_t spread = glia_rows_to_write(b, &result, l.class_dim);
  glia_build(b, (glia_instruction_t){GLIA_OP_SPREAD, VIEWS(1, spread, values, l.target)});
  glia_rows_written(b, &result, l.class_dim, &spread);
  return true;
}

// (x, target, reduction)
static bool lower_squared_error(glia_builder_t *b) {
  const glia_view_t *pair[] = {tensor_at(b, 0), tensor_at(b, 1)};
  int64_t reduction = integer_at(b, 2);
  REQUIRE(pair[0] && pair[1] && is_float(pair[0]->dtype) && pair[0]->dtype == pair[1]->dtype);
  glia_view_t shape = *pair[0];
  REQUIRE(glia_shape_broadcast(&shape, pair[1]) && reduction >= NONE && reduction <= SUM);
  glia_view_t layout = reduction == NONE ? glia_layout_following(&shape, shape.dtype, pair, 2)
                                         : scalar_layout(shape.dtype);
  glia_view_t loss = glia_build_result(b, 0, layout);
  glia_map_t m;
  glia_map_begin(&m, b, &shape, shape.dtype);
  glia_term_t error = square(&m, sub(&m, load(&m, pair[0]), load(&m, pair[1])));
  if (reduction != MEAN) {
    glia_map_reduce(&m, &loss, GLIA_FN_ADD, error);
    return true;
  }
  glia_view_t total = glia_build_temporary(b, scalar_layout(glia_dtype_lane(shape.dtype)));
  glia_map_reduce(&m, &total, GLIA_FN_ADD, error);
  glia_map_begin(&m, b, &loss, shape.dtype);
  glia_term_t count = constant(&m, (double)glia_view_count(&shape));
  glia_map_finish(&m, &loss, divide(&m, load(&m, &total), count));
  return true;
}

// (grad_loss, x, target, reduction)
static bool lower_squared_error_backward(glia_builder_t *b) {
  const glia_view_t *grad = tensor_at(b, 0), *x = tensor_at(b, 1), *target = tensor_at(b, 2);
  REQUIRE(grad && x && target && is_float(x->dtype));
  REQUIRE(grad->dtype == x->dtype && target->dtype == x->dtype);
  const glia_view_t *inputs[] = {x, target, grad};
  for (int i = 1; i < GLIA_COUNT(inputs); i++) REQUIRE(inputs[i]->ndim <= x->ndim);
  glia_view_t result = glia_build_result(b, 0, glia_layout_following(x, x->dtype, inputs, 3));
  double scale = integer_at(b, 3) == MEAN ? 2.0 / (double)glia_max(glia_view_count(x), 1) : 2.0;
  glia_map_t m;
  glia_map_begin(&m, b, x, x->dtype);
  glia_term_t slope = mul(&m, constant(&m, scale), sub(&m, load(&m, x), load(&m, target)));
  glia_map_finish(&m, &result, mul(&m, slope, load(&m, grad)));
  return true;
}

static const glia_operator_t rows[] = {
    ROW("nll_loss_forward", GLIA_NEW, lower_nll_forward, VECTORS),
    ROW("nll_loss_backward", GLIA_NEW, lower_nll_backward, VECTORS),
    ROW("nll_loss2d_forward", GLIA_NEW, lower_nll_forward, IMAGES),
    ROW("nll_loss2d_backward", GLIA_NEW, lower_nll_backward, IMAGES),
    ROW("mse_loss", GLIA_NEW, lower_squared_error, 0),
    ROW("mse_loss_backward", GLIA_NEW, lower_squared_error_backward, 0),
};

const glia_family_t glia_loss_family = {rows, GLIA_COUNT(rows)};
