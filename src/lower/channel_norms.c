// Batch norm and group norm, composed of MAPs so that they fuse with the activations around them.
//
// Both scale and shift each channel, by statistics that are taken over some *cells*. A cell is the
// elements that share their statistics and their channel: all of a channel for batch norm, and a
// channel of one sample for group norm. Whatever can be is computed per cell, which leaves two or
// three operations per element.
#include "lower/map.h"
#include "lower/mean.h"
#include "lower/operators.h"

// Every view broadcasts to x.
typedef struct norm {
  glia_builder_t *builder;
  glia_view_t x;
  glia_view_t per_channel, per_cell, per_statistic;  // layouts, of the lane type
  glia_view_t weight, bias;                          // each optional
  glia_view_t mean, rstd;
  glia_dtype_t parameter_dtype;  // of all the parameters; GLIA_NO_DTYPE until there is one
} norm_t;

// ---- The arithmetic ----

static glia_view_t begin_temporary(glia_map_t *m, const norm_t *n, const glia_view_t *layout) {
  glia_map_begin(m, n->builder, layout, layout->dtype);
  return glia_build_temporary(n->builder, *layout);
}

static glia_view_t end_with_sums(glia_map_t *m, const glia_view_t *layout, glia_term_t term) {
  glia_view_t sums = glia_build_temporary(m->builder, *layout);
  glia_map_reduce(m, &sums, GLIA_FN_ADD, term);
  return sums;
}

static glia_term_t begin_centered(glia_map_t *m, const norm_t *n) {
  glia_map_begin(m, n->builder, &n->x, n->x.dtype);
  glia_term_t x = load(m, &n->x);
  return sub(m, x, load(m, &n->mean));
}

static glia_term_t weighted(glia_map_t *m, const norm_t *n, glia_term_t x) {
  return is_present(&n->weight) ? mul(m, x, load(m, &n->weight)) : x;
}

static int64_t sample_size(const norm_t *n) {
  return glia_view_count(&n->x) / glia_view_count(&n->per_statistic);
}

static glia_term_t divided(glia_map_t *m, const glia_view_t *sums, int64_t count) {
  glia_term_t sum = load(m, sums);
  return divide(m, sum, constant(m, (double)count));
}

static void find_rstd(norm_t *n, const glia_view_t *squares, int64_t count, double eps) {
  glia_map_t m;
  n->rstd = begin_temporary(&m, n, &n->per_statistic);
  glia_term_t variance = divided(&m, squares, count);
  glia_map_finish(&m, &n->rstd, unary(&m, GLIA_FN_RSQRT, add(&m, variance, constant(&m, eps))));
}

// Returns the sums of the squared deviations.
static glia_view_t find_statistics(norm_t *n, double eps) {
  glia_view_t mean = glia_build_exact_mean(n->builder, &n->x, &n->per_statistic);
  n->mean = glia_build_converted(n->builder, &mean, n->per_statistic.dtype);
  glia_map_t m;
  glia_view_t squares = end_with_sums(&m, &n->per_statistic, square(&m, begin_centered(&m, n)));
  find_rstd(n, &squares, sample_size(n), eps);
  return squares;
}

static glia_view_t find_scale(const norm_t *n) {
  glia_map_t m;
  glia_view_t scale = begin_temporary(&m, n, &n->per_cell);
  glia_map_finish(&m, &scale, weighted(&m, n, load(&m, &n->rstd)));
  return scale;
}

// x * factor + addend, of two views.
static glia_term_t affine(glia_map_t *m, const glia_view_t *x, const glia_view_t *factor,
                          glia_term_t addend) {
  glia_term_t value = load(m, x);
  return mul_add(m, value, load(m, factor), addend);
}

// The mean is subtracted first: folded into the bias, a large one would leave its rounding error.
static void normalize(const norm_t *n, const glia_view_t *y) {
  glia_map_t m;
  glia_view_t scale = find_scale(n);
  glia_term_t centered = begin_centered(&m, n), factor = load(&m, &scale);
  glia_map_finish(&m, y,
                  is_present(&n->bias) ? mul_add(&m, centered, factor, load(&m, &n->bias))
                                       : mul(&m, centered, factor));
}

// Of grad_y, and of its products with the centered and the normalized x, over each cell.
typedef struct cell_sums {
  glia_view_t plain, centered, slanted;
} cell_sums_t;

static cell_sums_t sum_cells(const norm_t *n, const glia_view_t *grad_y) {
  cell_sums_t sums;
  glia_map_t m;
  glia_map_begin(&m, n->builder, &n->x, n->x.dtype);
  sums.plain = end_with_sums(&m, &n->per_cell, load(&m, grad_y));
  glia_term_t centered = begin_centered(&m, n);
  sums.centered = end_with_sums(&m, &n->per_cell, mul(&m, centered, load(&m, grad_y)));
  sums.slanted = begin_temporary(&m, n, &n->per_cell);
  glia_term_t product = load(&m, &sums.centered);
  glia_map_finish(&m, &sums.slanted, mul(&m, product, load(&m, &n->rstd)));
  return sums;
}

// The sum of `sums` * `scale` over the cells of each statistic.
static glia_view_t sum_scaled(const norm_t *n, const glia_view_t *sums, const glia_view_t *scale) {
  glia_map_t m;
  glia_map_begin(&m, n->builder, sums, sums->dtype);
  glia_term_t sum = load(&m, sums);
  return end_with_sums(&m, &n->per_statistic, mul(&m, sum, load(&m, scale)));
}

// grad_x = grad_y * scale + x * slope + shift. The last two are what the statistics pass on.
static void find_input_gradient(const norm_t *n, const glia_view_t *grad_x,
                                const glia_view_t *grad_y, const cell_sums_t *sums) {
  glia_view_t scale = find_scale(n), plain = sum_scaled(n, &sums->plain, &scale);
  glia_view_t slanted = sum_scaled(n, &sums->slanted, &scale);
  glia_map_t m;
  glia_view_t slope = begin_temporary(&m, n, &n->per_statistic);
  glia_term_t term = divided(&m, &slanted, -sample_size(n));
  glia_map_finish(&m, &slope, mul(&m, term, load(&m, &n->rstd)));
  glia_view_t shift = begin_temporary(&m, n, &n->per_statistic);
  term = affine(&m, &n->mean, &slope, divided(&m, &plain, sample_size(n)));
  glia_map_finish(&m, &shift, unary(&m, GLIA_FN_NEG, term));
  glia_map_begin(&m, n->builder, &n->x, n->x.dtype);
  term = affine(&m, &n->x, &slope, load(&m, &shift));
  glia_map_finish(&m, grad_x, affine(&m, grad_y, &scale, term));
}

// ---- Arguments and results ----

static glia_view_t shaped(const norm_t *n, glia_view_t view, const glia_view_t *shape) {
  return glia_build_reshaped(n->builder, &view, *shape);
}

// An optional vector with a value for each channel.
static bool read_parameter(norm_t *n, int argument, glia_view_t *out) {
  const glia_view_t *given = tensor_at(n->builder, argument);
  *out = GLIA_NO_VIEW;
  if (!given) return !is_given(n->builder, argument);
  if (n->parameter_dtype == GLIA_NO_DTYPE) n->parameter_dtype = given->dtype;
  REQUIRE(given->dtype == n->parameter_dtype && given->ndim == 1);
  REQUIRE(given->dtype == n->x.dtype || given->dtype == n->per_channel.dtype);
  REQUIRE(given->shape[0] == glia_view_count(&n->per_channel));
  *out = shaped(n, *given, &n->per_channel);
  return true;
}

static bool read_statistic(const norm_t *n, int argument, glia_view_t *out) {
  const glia_view_t *given = tensor_at(n->builder, argument);
  REQUIRE(given && is_float(given->dtype));
  REQUIRE(glia_view_count(given) == glia_view_count(&n->per_statistic));
  *out = shaped(n, *given, &n->per_statistic);
  return true;
}

static glia_dtype_t parameter_dtype(const norm_t *n) {
  return n->parameter_dtype == GLIA_NO_DTYPE ? n->x.dtype : n->parameter_dtype;
}

static glia_view_t main_result(const norm_t *n, glia_view_t layout) {
  return shaped(n, glia_build_result(n->builder, 0, layout), &n->x);
}

static void copy_result(const norm_t *n, int index, glia_view_t layout, const glia_view_t *values) {
  glia_view_t result = shaped(n, glia_build_result(n->builder, index, layout), values);
  glia_build_copy(n->builder, &result, values);
}

// Makes the gradients that the last argument asks for. `fixed` statistics do not depend on x.
static bool differentiate(const norm_t *n, glia_view_t layout, bool fixed) {
  glia_builder_t *b = n->builder;
  const glia_view_t *given = tensor_at(b, 0), *x = tensor_at(b, 1);
  const glia_value_t *wanted = &b->arguments[b->argument_count - 1];
  REQUIRE(given && given->dtype == x->dtype && glia_view_same_shape(given, x) &&
          wanted->count == 3);
  glia_view_t grad_y = shaped(n, *given, &n->x);
  cell_sums_t sums = sum_cells(n, &grad_y);
  glia_map_t m;
  for (int i = 1; i < 3; i++) {
    if (!wanted->items[i].integer) continue;
    glia_view_t result = glia_build_result(b, i, GLIA_LAYOUT(parameter_dtype(n), x->shape[1]));
    result = shaped(n, result, &n->per_channel);
    glia_map_begin(&m, b, &n->per_cell, x->dtype);
    glia_map_reduce(&m, &result, GLIA_FN_ADD, load(&m, i == 1 ? &sums.slanted : &sums.plain));
  }
  if (!wanted->items[0].integer) return true;
  glia_view_t grad_x = main_result(n, layout);
  if (fixed) {
    glia_view_t scale = find_scale(n);
    glia_map_begin(&m, b, &n->x, x->dtype);
    glia_term_t grad = load(&m, &grad_y);
    glia_map_finish(&m, &grad_x, mul(&m, grad, load(&m, &scale)));
  } else {
    find_input_gradient(n, &grad_x, &grad_y, &sums);
  }
  return true;
}

static bool is_batch(const glia_view_t *x) {
  return x && is_float(x->dtype) && x->ndim >= 2 && !is_empty(x);
}

// ---- Group norm: x is [sample, group, channel, position] ----

static glia_view_t group_norm_layout(const glia_view_t *x) {
  return glia_view_suggests_channels_last(x) ? glia_layout_channels_last(x, x->dtype)
                                             : glia_layout_contiguous(x, x->dtype);
}

// (N, C, HxW, groups) are the arguments from `first` on.
static bool begin_group_norm(norm_t *n, glia_builder_t *b, const glia_view_t *x, int first) {
  REQUIRE(is_batch(x));
  int64_t samples = x->shape[0], positions = count_between(x, 2, x->ndim);
  int64_t groups = integer_at(b, first + 3);
  REQUIRE(integer_at(b, first) == samples && integer_at(b, first + 1) == x->shape[1]);
  REQUIRE(integer_at(b, first + 2) == positions && groups > 0 && x->shape[1] % groups == 0);
  int64_t channels = x->shape[1] / groups;
  glia_dtype_t lane = glia_dtype_lane(x->dtype);
  *n = (norm_t){b,
                glia_build_reshaped(b, x, GLIA_LAYOUT(lane, samples, groups, channels, positions)),
                GLIA_LAYOUT(lane, groups, channels, 1),
                GLIA_LAYOUT(lane, samples, groups, channels, 1),
                GLIA_LAYOUT(lane, samples, groups, 1, 1),
                .parameter_dtype = GLIA_NO_DTYPE};
  return true;
}

// (x, weight, bias, N, C, HxW, groups, eps) -> (y, mean, rstd). From PyTorch 2.14 on, x comes
// with any strides.
static bool lower_group_norm(glia_builder_t *b) {
  norm_t n;
  REQUIRE(begin_group_norm(&n, b, tensor_at(b, 0), 3));
  glia_view_t layout = group_norm_layout(tensor_at(b, 0));
  REQUIRE(read_parameter(&n, 1, &n.weight) && read_parameter(&n, 2, &n.bias));
  // On the lazy device a wider parameter widens the result, so the caller converts x.
  REQUIRE(!b->call->lazy || parameter_dtype(&n) == n.x.dtype);
  find_statistics(&n, real_at(b, 7));
  glia_view_t y = main_result(&n, layout);
  glia_view_t saved = GLIA_LAYOUT(parameter_dtype(&n), n.x.shape[0], n.x.shape[1]);
  copy_result(&n, 1, saved, &n.mean);
  copy_result(&n, 2, saved, &n.rstd);
  normalize(&n, &y);
  return true;
}

// (grad_y, x, mean, rstd, weight, N, C, HxW, groups, wanted)
static bool lower_group_norm_backward(glia_builder_t *b) {
  norm_t n;
  REQUIRE(begin_group_norm(&n, b, tensor_at(b, 1), 5) && read_parameter(&n, 4, &n.weight));
  REQUIRE(read_statistic(&n, 2, &n.mean) && read_statistic(&n, 3, &n.rstd));
  if (!is_present(&n.weight)) n.parameter_dtype = tensor_at(b, 2)->dtype;
  return differentiate(&n, group_norm_layout(tensor_at(b, 1)), false);
}

// ---- Batch norm ----

// What becomes of the running statistics. All but the first are for compiled graphs.
enum { UPDATES, RETURNS, READS, HAS_NONE };

static bool begin_batch_norm(norm_t *n, glia_builder_t *b, const glia_view_t *x) {
  REQUIRE(is_batch(x));
  glia_view_t channels = *x;
  for (int d = 0; d < x->ndim; d++) channels.shape[d] = d == 1 ? x->shape[1] : 1;
  channels = glia_layout_contiguous(&channels, glia_dtype_lane(x->dtype));
  *n = (norm_t){b, *x, channels, channels, channels, .parameter_dtype = GLIA_NO_DTYPE};
  return true;
}

static glia_view_t channel_vector(const norm_t *n) {
  return GLIA_LAYOUT(n->per_channel.dtype, n->x.shape[1]);
}

// The mean and the variance.
static bool read_running(norm_t *n, int first, glia_view_t running[2]) {
  REQUIRE(read_parameter(n, first, &running[0]) && read_parameter(n, first + 1, &running[1]));
  return is_present(&running[0]) == is_present(&running[1]);
}

static bool use_running(norm_t *n, const glia_view_t running[2], double eps) {
  REQUIRE(is_present(&running[0]));
  n->mean = running[0];
  find_rstd(n, &running[1], 1, eps);
  return true;
}

// Moves `running` toward sums / count.
static void follow(const norm_t *n, const glia_view_t *running, const glia_view_t *sums,
                   int64_t count, double momentum) {
  glia_map_t m;
  glia_map_begin(&m, n->builder, running, sums->dtype);
  glia_term_t old = load(&m, running), new = divided(&m, sums, count);
  glia_term_t kept = mul(&m, old, constant(&m, 1 - momentum));
  glia_map_finish(&m, running, mul_add(&m, new, constant(&m, momentum), kept));
}

// (x, weight, bias, running_mean, running_var, training, momentum, eps) -> (y, mean, rstd), less
// the arguments that the variant does without.
static bool lower_batch_norm(glia_builder_t *b) {
  int variant = b->row->variant, last = b->argument_count - 1;
  bool training = variant != READS && integer_at(b, last - 2);
  norm_t n;
  glia_view_t running[] = {GLIA_NO_VIEW, GLIA_NO_VIEW};
  REQUIRE(begin_batch_norm(&n, b, tensor_at(b, 0)));
  REQUIRE(read_parameter(&n, 1, &n.weight) && read_parameter(&n, 2, &n.bias));
  REQUIRE(variant == HAS_NONE || read_running(&n, 3, running));
  glia_view_t squares = GLIA_NO_VIEW;
  if (training) squares = find_statistics(&n, real_at(b, last));
  REQUIRE(training || use_running(&n, running, real_at(b, last)));

  // As on CUDA, the statistics have the lane type, and are saved outside training too, which
  // PyTorch's tracing counts on. The CPU's are empty then.
  for (int i = 1; i <= 2; i++) {
    if (training || !b->call->has_cpu_shapes) {
      copy_result(&n, i, channel_vector(&n), i == 1 ? &n.mean : &n.rstd);
    } else {
      glia_build_result(b, i, GLIA_LAYOUT(n.per_channel.dtype, 0));
    }
  }
  for (int i = 0; i < 2 && variant == RETURNS; i++) {
    REQUIRE(is_present(&running[i]));
    copy_result(&n, 3 + i, GLIA_LAYOUT(running[i].dtype, n.x.shape[1]), &running[i]);
    if (!b->results[3 + i].tensor) return false;
    running[i] = shaped(&n, *b->results[3 + i].tensor, &n.per_channel);
  }
  glia_view_t y = main_result(&n, glia_layout_like(&n.x, n.x.dtype));
  normalize(&n, &y);
  if (training && is_present(&running[0])) {
    REQUIRE(!glia_view_may_overlap_itself(&running[0]) &&
            !glia_view_may_overlap_itself(&running[1]));
    follow(&n, &running[0], &n.mean, 1, real_at(b, last - 1));
    follow(&n, &running[1], &squares, sample_size(&n) - 1, real_at(b, last - 1));
  }
  return true;
}

// (grad_y, x, weight, running_mean, running_var, mean, rstd, training, eps, wanted)
static bool lower_batch_norm_backward(glia_builder_t *b) {
  norm_t n;
  glia_view_t running[2];
  REQUIRE(begin_batch_norm(&n, b, tensor_at(b, 1)) && read_parameter(&n, 2, &n.weight));
  REQUIRE(read_running(&n, 3, running));
  const glia_view_t *inputs[] = {tensor_at(b, 0), &n.x};
  REQUIRE(inputs[0] && glia_view_same_shape(inputs[0], &n.x));
  bool training = integer_at(b, 7);
  REQUIRE(training ? read_statistic(&n, 5, &n.mean) && read_statistic(&n, 6, &n.rstd)
                   : use_running(&n, running, real_at(b, 8)));
  return differentiate(&n, glia_layout_following(&n.x, n.x.dtype, inputs, 2), !training);
}

// ---- Batch norm across ranks: the steps of nn.SyncBatchNorm, which PyTorch has only for GPUs ----

// (x, eps) -> (mean, rstd) of this rank's samples
static bool lower_own_statistics(glia_builder_t *b) {
  norm_t n;
  REQUIRE(begin_batch_norm(&n, b, tensor_at(b, 0)));
  find_statistics(&n, real_at(b, 1));
  copy_result(&n, 0, channel_vector(&n), &n.mean);
  copy_result(&n, 1, channel_vector(&n), &n.rstd);
  return true;
}

// The number of samples on all ranks, from a vector with each rank's.
static glia_view_t sum_counts(const norm_t *n, const glia_view_t *counts) {
  glia_map_t m;
  glia_view_t layout = scalar_layout(n->per_channel.dtype);
  glia_map_begin(&m, n->builder, counts, layout.dtype);
  return end_with_sums(&m, &layout, load(&m, counts));
}

// sums / (total - less)
static glia_view_t find_average(const norm_t *n, const glia_view_t *sums, const glia_view_t *total,
                                int less) {
  glia_map_t m;
  glia_view_t average = begin_temporary(&m, n, &n->per_channel);
  glia_term_t count = load(&m, total);
  count = sub(&m, count, constant(&m, less));
  glia_map_finish(&m, &average, divide(&m, load(&m, sums), count));
  return average;
}

// (x, means, rstds, running_mean, running_var, momentum, eps, counts) -> (mean, rstd) of all
// samples. `means`, `rstds` and `counts` have a row for each rank; x may be empty, and is not read.
static bool lower_joint_statistics(glia_builder_t *b) {
  const glia_view_t *means = tensor_at(b, 1), *rstds = tensor_at(b, 2), *counts = tensor_at(b, 7);
  REQUIRE(means && is_float(means->dtype) && means->ndim == 2);
  REQUIRE(rstds && glia_view_same_shape(rstds, means));
  REQUIRE(counts && counts->ndim == 1 && counts->shape[0] == means->shape[0]);
  glia_view_t channels = GLIA_LAYOUT(glia_dtype_lane(means->dtype), means->shape[1]);
  norm_t n = {b, *means, channels, channels, channels, .parameter_dtype = GLIA_NO_DTYPE};
  glia_view_t weights = glia_view_unsqueeze(counts, 1), total = sum_counts(&n, counts);
  double momentum = real_at(b, 5), eps = real_at(b, 6);

  glia_map_t m;
  glia_map_begin(&m, b, means, means->dtype);
  glia_term_t term = load(&m, means);
  glia_view_t sums = end_with_sums(&m, &channels, mul(&m, term, load(&m, &weights)));
  n.mean = find_average(&n, &sums, &total, 0);

  // Each rank adds its own variance, and the square of its mean's deviation.
  glia_term_t deviation = begin_centered(&m, &n);
  term = square(&m, load(&m, rstds));
  term = divide(&m, constant(&m, 1), term);
  term = mul_add(&m, deviation, deviation, sub(&m, term, constant(&m, eps)));
  glia_view_t squares = end_with_sums(&m, &channels, mul(&m, term, load(&m, &weights)));
  glia_view_t variance = find_average(&n, &squares, &total, 0);
  find_rstd(&n, &variance, 1, eps);
  copy_result(&n, 0, channels, &n.mean);
  copy_result(&n, 1, channels, &n.rstd);

  const glia_view_t latest[] = {n.mean, find_average(&n, &squares, &total, 1)};
  for (int i = 0; i < 2; i++) {
    if (!is_given(b, 3 + i)) continue;
    const glia_view_t *running = tensor_at(b, 3 + i);
    REQUIRE(running && is_float(running->dtype) && glia_view_same_shape(running, &channels));
    REQUIRE(!glia_view_may_overlap_itself(running));
    follow(&n, running, &latest[i], 1, momentum);
  }
  return true;
}

// (x, weight, bias, mean, rstd, eps) -> y
static bool lower_normalize(glia_builder_t *b) {
  norm_t n;
  REQUIRE(begin_batch_norm(&n, b, tensor_at(b, 0)));
  REQUIRE(read_parameter(&n, 1, &n.weight) && read_parameter(&n, 2, &n.bias));
  REQUIRE(read_statistic(&n, 3, &n.mean) && read_statistic(&n, 4, &n.rstd));
  glia_view_t y = main_result(&n, glia_layout_like(&n.x, n.x.dtype));
  normalize(&n, &y);
  return true;
}

// (grad_y, x, mean, rstd, weight) start both steps of the backward pass.
static bool begin_joint_backward(norm_t *n, glia_builder_t *b) {
  REQUIRE(begin_batch_norm(n, b, tensor_at(b, 1)) && read_parameter(n, 4, &n->weight));
  REQUIRE(read_statistic(n, 2, &n->mean) && read_statistic(n, 3, &n->rstd));
  return tensor_at(b, 0) && glia_view_same_shape(tensor_at(b, 0), &n->x);
}

// (..., wants_x, wants_weight, wants_bias) -> (two sums for the next step, grad_weight, grad_bias)
static bool lower_gradient_sums(glia_builder_t *b) {
  norm_t n;
  REQUIRE(begin_joint_backward(&n, b));
  cell_sums_t sums = sum_cells(&n, tensor_at(b, 0));
  if (integer_at(b, 5)) {
    copy_result(&n, 0, channel_vector(&n), &sums.plain);
    copy_result(&n, 1, channel_vector(&n), &sums.centered);
  }
  glia_view_t layout = channel_vector(&n);
  if (is_present(&n.weight)) layout.dtype = n.weight.dtype;
  if (integer_at(b, 6)) copy_result(&n, 2, layout, &sums.slanted);
  if (integer_at(b, 7)) copy_result(&n, 3, layout, &sums.plain);
  return true;
}

// (..., those two sums over all ranks, counts) -> grad_x
static bool lower_joint_input_gradient(glia_builder_t *b) {
  norm_t n;
  glia_view_t plain, centered;
  REQUIRE(begin_joint_backward(&n, b) && tensor_at(b, 7));
  REQUIRE(read_statistic(&n, 5, &plain) && read_statistic(&n, 6, &centered));
  glia_view_t total = sum_counts(&n, tensor_at(b, 7)), scale = find_scale(&n);
  glia_view_t shift = find_average(&n, &plain, &total, 0);
  glia_view_t covariance = find_average(&n, &centered, &total, 0);
  glia_map_t m;
  glia_view_t slope = begin_temporary(&m, &n, &n.per_channel);
  glia_term_t term = square(&m, load(&m, &n.rstd));
  glia_map_finish(&m, &slope, mul(&m, term, load(&m, &covariance)));

  glia_view_t grad_x = main_result(&n, glia_layout_like(&n.x, n.x.dtype));
  term = begin_centered(&m, &n);
  glia_term_t factor = load(&m, &slope);
  term = mul_add(&m, term, factor, load(&m, &shift));
  term = sub(&m, load(&m, tensor_at(b, 0)), term);
  glia_map_finish(&m, &grad_x, mul(&m, term, load(&m, &scale)));
  return true;
}

static const glia_operator_t rows[] = {
    ROW("native_group_norm", GLIA_NEW, lower_group_norm, 0),
    ROW("native_group_norm_backward", GLIA_NEW, lower_group_norm_backward, 0),
    ROW("native_batch_norm", GLIA_NEW, lower_batch_norm, UPDATES),
    ROW("_native_batch_norm_legit", GLIA_NEW, lower_batch_norm, UPDATES),
    ROW("_native_batch_norm_legit_functional", GLIA_NEW, lower_batch_norm, RETURNS),
    ROW("_native_batch_norm_legit_no_training", GLIA_NEW, lower_batch_norm, READS),
    ROW("_native_batch_norm_legit.no_stats", GLIA_NEW, lower_batch_norm, HAS_NONE),
    ROW("native_batch_norm_backward", GLIA_NEW, lower_batch_norm_backward, 0),
    ROW("batch_norm_stats", GLIA_NEW, lower_own_statistics, 0),
    ROW("batch_norm_gather_stats_with_counts", GLIA_NEW, lower_joint_statistics, 0),
    ROW("batch_norm_elemt", GLIA_NEW, lower_normalize, 0),
    ROW("batch_norm_backward_reduce", GLIA_NEW, lower_gradient_sums, 0),
    ROW("batch_norm_backward_elemt", GLIA_NEW, lower_joint_input_gradient, 0),
};

const glia_family_t glia_channel_norm_family = {rows, GLIA_COUNT(rows)};
