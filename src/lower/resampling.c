// Average pooling and upsampling. Each is a weighted sum of a few taps along the height, and then
// the same along the width. So an operator only says where its taps are and what they weigh: the
// forward pass gathers them, and the backward pass scatters to them.
#include "lower/operators.h"
#include "lower/windows.h"

// One axis. A tap outside the input counts as 0.
typedef struct taps {
  int64_t input, output, count;
  glia_view_t places;   // int64 [count, output]
  glia_view_t weights;  // likewise, of the lane type; absent for one tap that weighs 1
} taps_t;

// A table of `taps`, spread over [count, images...] with the outputs along `dim` of the images.
static glia_view_t spread(glia_view_t table, const glia_view_t *dense, int dim) {
  while (table.ndim < dim + 2) table = glia_view_unsqueeze(&table, 1);
  while (table.ndim < dense->ndim) table = glia_view_unsqueeze(&table, table.ndim);
  glia_view_broadcast(&table, dense->ndim, dense->shape);
  return table;
}

// `images` with `dim` moved last, as the table of a GATHER or SCATTER.
static glia_view_t as_table(const glia_view_t *images, const glia_view_t *dense, int dim) {
  glia_view_t table = glia_view_unsqueeze(images, 0);
  memcpy(table.shape, dense->shape, sizeof table.shape);
  table.stride[0] = table.stride[dim + 1] = 0;
  table.shape[table.ndim] = images->shape[dim];
  table.stride[table.ndim++] = images->stride[dim];
  return table;
}

static glia_view_t temporary(glia_builder_t *b, glia_view_t shape, glia_dtype_t dtype) {
  if (glia_shape_is_sane(shape.ndim, shape.shape)) shape = glia_layout_contiguous(&shape, dtype);
  return glia_build_temporary(b, shape);
}

// Room for each tap of each element of `output`.
static glia_view_t room_for_taps(glia_builder_t *b, const glia_view_t *output, const taps_t *taps,
                                 glia_dtype_t dtype) {
  glia_view_t shape = glia_view_unsqueeze(output, 0);
  shape.shape[0] = taps->count;
  return temporary(b, shape, dtype);
}

static void gather_axis(glia_builder_t *b, const glia_view_t *y, const glia_view_t *x, int dim,
                        const taps_t *taps) {
  bool weighs = is_present(&taps->weights);
  glia_view_t dense = weighs ? room_for_taps(b, y, taps, x->dtype) : glia_view_unsqueeze(y, 0);
  glia_build(b, (glia_instruction_t){GLIA_OP_GATHER, VIEWS(1, dense, as_table(x, &dense, dim),
                                                           spread(taps->places, &dense, dim))});
  if (!weighs) return;
  glia_view_t weights = spread(taps->weights, &dense, dim);
  glia_map_t m;
  glia_map_begin(&m, b, &dense, x->dtype);
  glia_term_t value = load(&m, &dense);
  glia_map_reduce(&m, y, GLIA_FN_ADD, mul(&m, value, load(&m, &weights)));
}

// `grad_x` has the lane type.
static void scatter_axis(glia_builder_t *b, const glia_view_t *grad_x, const glia_view_t *grad_y,
                         int dim, const taps_t *taps) {
  glia_view_t dense;
  if (is_present(&taps->weights)) {
    dense = room_for_taps(b, grad_y, taps, grad_x->dtype);
    glia_view_t weights = spread(taps->weights, &dense, dim);
    glia_map_t m;
    glia_map_begin(&m, b, &dense, grad_x->dtype);
    glia_term_t grad = load(&m, grad_y);
    glia_map_finish(&m, &dense, mul(&m, grad, load(&m, &weights)));
  } else {
    dense = glia_build_converted(b, grad_y, grad_x->dtype);
    dense = glia_view_unsqueeze(&dense, 0);
  }
  glia_build_fill(b, grad_x, 0);
  glia_build(b, (glia_instruction_t){GLIA_OP_SCATTER,
                                     VIEWS(1, as_table(grad_x, &dense, dim), dense,
                                           spread(taps->places, &dense, dim)),
                                     ATTRIBUTES({true})});
}

// Makes the result, of the `layout` given, from the first argument.
static bool resample(glia_builder_t *b, glia_view_t layout, const taps_t taps[2], bool backward) {
  REQUIRE(!b->declined);
  glia_view_t from = *tensor_at(b, 0), to = glia_build_result(b, 0, layout);
  int height = from.ndim - 2;
  if (glia_view_suggests_channels_last(&layout)) {
    glia_view_permute(&from, (int[]){0, 2, 3, 1});
    glia_view_permute(&to, (int[]){0, 2, 3, 1});
    height = 1;
  }
  // Whole rows move faster than single pixels, so the width has its turn where there are fewer.
  int first = to.shape[height] > from.shape[height], second = !first;
  glia_dtype_t lane = glia_dtype_lane(from.dtype);
  glia_view_t middle = from;
  middle.shape[height + first] = to.shape[height + first];
  middle = temporary(b, middle, backward || is_present(&taps->weights) ? lane : from.dtype);
  if (backward) {
    glia_view_t sums = lane == to.dtype ? to : temporary(b, to, lane);
    scatter_axis(b, &middle, &from, height + first, &taps[first]);
    scatter_axis(b, &sums, &middle, height + second, &taps[second]);
    glia_build_copy(b, &to, &sums);
  } else {
    gather_axis(b, &middle, &from, height + first, &taps[first]);
    gather_axis(b, &to, &middle, height + second, &taps[second]);
  }
  return true;
}

// `x` has the shape of the operator's input, and the layout that the result follows.
static bool lower_with_taps(glia_builder_t *b, const glia_view_t *x, const taps_t taps[2],
                            bool backward) {
  glia_view_t y = glia_images_layout(b, x, x->dtype, taps[0].output, taps[1].output);
  if (!backward) return resample(b, y, taps, false);
  const glia_view_t *grad_y = tensor_at(b, 0);
  REQUIRE(grad_y && grad_y->dtype == x->dtype && glia_view_same_shape(grad_y, &y));
  return resample(b, glia_images_layout(b, x, x->dtype, taps[0].input, taps[1].input), taps, true);
}

// ---- The taps of each operator ----

// Begins a map over the tables of `taps`, whose sizes are set.
static void begin_taps(glia_map_t *m, glia_builder_t *b, taps_t *taps, glia_dtype_t weight_dtype) {
  glia_view_t shape = {.ndim = 2, .shape = {taps->count, taps->output}};
  taps->places = temporary(b, shape, GLIA_I64);
  taps->weights = weight_dtype == GLIA_NO_DTYPE ? GLIA_NO_VIEW : temporary(b, shape, weight_dtype);
  glia_map_begin(m, b, &shape, weight_dtype == GLIA_NO_DTYPE ? GLIA_F32 : weight_dtype);
}

// coordinate * factor + addend, in integers.
static glia_term_t linear(glia_map_t *m, int dim, int64_t factor, int64_t addend) {
  glia_term_t coordinate = glia_map_coordinate(m, dim);
  glia_term_t product = mul(m, coordinate, integer_constant(m, factor));
  return add(m, product, integer_constant(m, addend));
}

static glia_term_t limited(glia_map_t *m, glia_function_t function, glia_term_t x, int64_t limit) {
  return binary(m, function, x, integer_constant(m, limit));
}

static void end_averaging(glia_map_t *m, const taps_t *taps, glia_term_t place, glia_term_t count) {
  glia_term_t divisor = glia_map_cast(m, count, m->dtype);
  glia_map_store(m, &taps->places, place);
  glia_map_finish(m, &taps->weights, divide(m, constant(m, 1), divisor));
}

enum { FORWARD, BACKWARD };

// (x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor), after any grad_y.
static bool lower_average(glia_builder_t *b) {
  int backward = b->row->variant;
  const glia_view_t *x = tensor_at(b, backward);
  const glia_value_t *options = &b->arguments[backward + 1], *divisor = &options[5];
  glia_window_t windows[2];
  REQUIRE(glia_read_windows(x, options, NULL, options[3].integer, windows));
  REQUIRE(is_none(divisor) || divisor->integer != 0);
  taps_t taps[2];
  for (int axis = 0; axis < 2; axis++) {
    const glia_window_t *w = &windows[axis];
    taps[axis] = (taps_t){w->input, w->output, .count = w->taps};
    glia_map_t m;
    begin_taps(&m, b, &taps[axis], glia_dtype_lane(x->dtype));
    glia_term_t start = linear(&m, 1, w->stride, -w->padding), count;
    if (is_none(divisor)) {
      int64_t counted = options[4].integer ? w->padding : 0;
      glia_term_t end = add(&m, start, integer_constant(&m, w->taps));
      end = limited(&m, GLIA_FN_MIN, end, w->input + counted);
      count = sub(&m, end, limited(&m, GLIA_FN_MAX, start, -counted));
    } else {
      count = integer_constant(&m, axis == 0 ? divisor->integer : 1);
    }
    end_averaging(&m, &taps[axis], add(&m, start, glia_map_coordinate(&m, 0)), count);
  }
  return lower_with_taps(b, x, taps, backward);
}

static bool is_size(int64_t size) {
  return size > 0 && size <= INT32_MAX;
}

// (x, output_size), or (grad_y, x)
static bool lower_adaptive(glia_builder_t *b) {
  int backward = b->row->variant;
  const glia_view_t *x = tensor_at(b, backward), *grad_y = tensor_at(b, 0);
  REQUIRE(glia_is_images(x) && (backward ? glia_is_images(grad_y) : b->arguments[1].count == 2));
  taps_t taps[2];
  for (int axis = 0; axis < 2; axis++) {
    int64_t input = x->shape[x->ndim - 2 + axis];
    int64_t output =
        backward ? grad_y->shape[grad_y->ndim - 2 + axis] : b->arguments[1].items[axis].integer;
    REQUIRE(is_size(input) && is_size(output));
    taps[axis] = (taps_t){input, output, .count = input / output + (input % output ? 2 : 0)};
    glia_map_t m;
    begin_taps(&m, b, &taps[axis], glia_dtype_lane(x->dtype));
    glia_term_t start = limited(&m, GLIA_FN_DIV, linear(&m, 1, input, 0), output);
    glia_term_t end = limited(&m, GLIA_FN_DIV, linear(&m, 1, input, input + output - 1), output);
    glia_term_t place = add(&m, start, glia_map_coordinate(&m, 0)), inside = less(&m, place, end);
    place = where(&m, inside, place, integer_constant(&m, -1));
    end_averaging(&m, &taps[axis], place, sub(&m, end, start));
  }
  return lower_with_taps(b, x, taps, backward);
}

// Added to FORWARD or BACKWARD.
enum { NEAREST = 0, NEAREST_EXACT = 2, BILINEAR = 4 };

// Places are computed in float32, step by step as PyTorch does, so that they round alike.
static void find_upsampling_taps(glia_builder_t *b, taps_t *taps, int method, bool aligned,
                                 float scale) {
  glia_map_t m;
  taps->count = method == BILINEAR ? 2 : 1;
  begin_taps(&m, b, taps, method == BILINEAR ? GLIA_F32 : GLIA_NO_DTYPE);
  glia_term_t real = glia_map_cast(&m, glia_map_coordinate(&m, 1), GLIA_F32);
  if (method != NEAREST && !aligned) real = add(&m, real, constant(&m, 0.5));
  glia_term_t factor = constant(&m, scale);
  if (method == BILINEAR && !aligned) {
    real = mul_add(&m, real, factor, constant(&m, -0.5));
    real = binary(&m, GLIA_FN_MAX, real, constant(&m, 0));
  } else {
    real = mul(&m, real, factor);
  }
  glia_term_t place = limited(&m, GLIA_FN_MIN, glia_map_cast(&m, real, GLIA_I64), taps->input - 1);
  if (method == BILINEAR) {
    glia_term_t tap = glia_map_coordinate(&m, 0), one = constant(&m, 1);
    glia_term_t far =
        binary(&m, GLIA_FN_MIN, sub(&m, real, glia_map_cast(&m, place, GLIA_F32)), one);
    glia_term_t near = sub(&m, one, far);
    glia_map_store(&m, &taps->weights, where(&m, glia_map_cast(&m, tap, GLIA_BOOL), far, near));
    place = limited(&m, GLIA_FN_MIN, add(&m, place, tap), taps->input - 1);
  }
  glia_map_finish(&m, &taps->places, place);
}

// Input pixels per output pixel. Where the size stays or doubles, some of PyTorch's kernels ignore
// a factor that says otherwise and some do not, so that is left to them.
static bool find_scale(const taps_t *taps, const glia_value_t *given, bool aligned, float *scale) {
  *scale = (float)taps->input / (float)taps->output;
  if (aligned) {
    *scale = taps->output > 1 ? (float)(taps->input - 1) / (float)(taps->output - 1) : 0;
  } else if (!is_none(given) && real_of(given) > 0) {
    float stated = (float)(1 / real_of(given));
    REQUIRE(stated == *scale || (taps->output != taps->input && taps->output != 2 * taps->input));
    *scale = stated;
  }
  return *scale <= (float)INT32_MAX;
}

// (x, output_size), or (grad_y, output_size, input_size); align_corners if bilinear; two factors.
static bool lower_upsample(glia_builder_t *b) {
  int backward = b->row->variant & BACKWARD, method = b->row->variant - backward;
  const glia_view_t *given = tensor_at(b, 0);
  const glia_value_t *output = &b->arguments[1], *input = &b->arguments[2];
  REQUIRE(glia_is_images(given) && given->ndim == 4 && is_kernel_float(given->dtype));
  REQUIRE(output->count == 2 && (!backward || input->count == 4));
  glia_view_t x = *given;
  if (backward) {
    REQUIRE(input->items[0].integer == x.shape[0] && input->items[1].integer == x.shape[1]);
  }
  bool aligned = method == BILINEAR && integer_at(b, 2 + backward);
  taps_t taps[2];
  for (int axis = 0; axis < 2; axis++) {
    taps[axis] = (taps_t){backward ? input->items[2 + axis].integer : x.shape[2 + axis],
                          .output = output->items[axis].integer};
    float scale;
    REQUIRE(is_size(taps[axis].input) && is_size(taps[axis].output));
    REQUIRE(find_scale(&taps[axis], &b->arguments[b->argument_count - 2 + axis], aligned, &scale));
    find_upsampling_taps(b, &taps[axis], method, aligned, scale);
  }
  return lower_with_taps(b, &x, taps, backward);
}

#define BOTH_WAYS(name, lower, variant) \
  ROW(name, GLIA_NEW, lower, variant), ROW(name "_backward", GLIA_NEW, lower, (variant) + BACKWARD)

static const glia_operator_t rows[] = {
    BOTH_WAYS("avg_pool2d", lower_average, FORWARD),
    BOTH_WAYS("_adaptive_avg_pool2d", lower_adaptive, FORWARD),
    BOTH_WAYS("upsample_nearest2d", lower_upsample, NEAREST),
    BOTH_WAYS("_upsample_nearest_exact2d", lower_upsample, NEAREST_EXACT),
    BOTH_WAYS("upsample_bilinear2d", lower_upsample, BILINEAR),
};

const glia_family_t glia_resampling_family = {rows, GLIA_COUNT(rows)};
