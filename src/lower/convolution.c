// Convolution over one or two dimensions. A transposed one is the input gradient of a plain one.
//
// The instructions take channels-last arrays, so other layouts pass through copies, which the
// compiler fuses with their neighbours. A filter of one tap is a MATMUL on the tensors as they are,
// and a 3 x 3 one over many channels goes by Winograd's method if the script allows it.
#include "graph/table.h"
#include "lower/map.h"
#include "lower/operators.h"
#include "lower/winograd.h"

enum { LEAST_PLANE = 128 };

// In the terms of kernels/convolution.h, but with PyTorch's order of dimensions: channels second.
typedef struct convolution {
  glia_builder_t *builder;
  glia_view_t x, w, y, bias;
  int64_t groups, stride[2], padding[2], dilation[2];
  bool transposed, channels_last;
} convolution_t;

// A convolution over one dimension has images of one row.
static glia_view_t as_images(const glia_view_t *view) {
  return view->ndim == 3 ? glia_view_unsqueeze(view, 2) : *view;
}

static glia_view_t permuted(glia_view_t view, const int *order) {
  glia_view_permute(&view, order);
  return view;
}

static glia_view_t by_pixel(const glia_view_t *images) {
  return permuted(*images, (int[]){0, 2, 3, 1});
}

// The same values in channels-last memory. A second call finds them there.
static glia_view_t read_by_pixel(glia_builder_t *b, glia_view_t *images) {
  glia_view_t pixels = by_pixel(images);
  if (!glia_view_is_contiguous(&pixels)) pixels = glia_build_clone(b, &pixels, pixels.dtype);
  *images = permuted(pixels, (int[]){0, 3, 1, 2});
  return pixels;
}

// Where to write `images` in channels-last memory. Then call written_by_pixel.
static glia_view_t write_by_pixel(glia_builder_t *b, const glia_view_t *images) {
  glia_view_t pixels = by_pixel(images);
  if (glia_view_is_contiguous(&pixels)) return pixels;
  return glia_build_temporary(b, glia_layout_contiguous(&pixels, pixels.dtype));
}

static void written_by_pixel(glia_builder_t *b, const glia_view_t *images,
                             const glia_view_t *written) {
  glia_view_t pixels = by_pixel(images);
  glia_build_copy(b, &pixels, written);
}

// Returns false if Winograd's method does not suit.
static bool emit_winograd(convolution_t *c, glia_opcode_t opcode) {
  glia_builder_t *b = c->builder;
  glia_winograd_t problem = {
      by_pixel(&c->x), by_pixel(&c->w), by_pixel(&c->y), c->bias, {c->padding[0], c->padding[1]}};
  REQUIRE(b->call->may_trade_accuracy);
  REQUIRE(c->stride[0] * c->stride[1] == 1 && c->dilation[0] * c->dilation[1] == 1);
  REQUIRE(c->groups == 1 && glia_winograd_pays(&problem));
  bool writes_w = opcode == GLIA_OP_CONVOLUTION_WEIGHT;
  problem.w = writes_w ? write_by_pixel(b, &c->w) : read_by_pixel(b, &c->w);
  glia_build_winograd(b, opcode, &problem);
  if (writes_w) written_by_pixel(b, &c->w, &problem.w);
  return true;
}

static void emit(convolution_t *c, glia_opcode_t opcode, const glia_view_t *result,
                 glia_view_t *first, glia_view_t *second) {
  if (emit_winograd(c, opcode)) return;
  glia_builder_t *b = c->builder;
  glia_view_t views[] = {GLIA_NO_VIEW, read_by_pixel(b, first), GLIA_NO_VIEW, c->bias};
  views[2] = read_by_pixel(b, second);
  views[0] = write_by_pixel(b, result);
  int count = GLIA_COUNT(views) - (opcode == GLIA_OP_CONVOLUTION_WEIGHT);
  glia_build(b,
             (glia_instruction_t){opcode, 1, count, .views = views,
                                  ATTRIBUTES({c->stride[0]}, {c->padding[0]}, {c->dilation[0]},
                                             {c->stride[1]}, {c->padding[1]}, {c->dilation[1]})});
  written_by_pixel(b, result, &views[0]);
}

// ---- Filters of one tap ----

// The pixels of x that y is made from, if there is no padding.
static glia_view_t pixels_used(const convolution_t *c) {
  glia_view_t used = c->x;
  for (int d = 2; d < 4; d++) {
    used.shape[d] = glia_ceil_div(used.shape[d], c->stride[d - 2]);
    used.stride[d] *= used.shape[d] > 1 ? c->stride[d - 2] : 1;
  }
  return used;
}

static bool is_pointwise(const convolution_t *c) {
  glia_view_t used = pixels_used(c);
  return c->w.shape[2] * c->w.shape[3] == 1 && c->padding[0] + c->padding[1] == 0 &&
         c->groups == 1 && used.shape[2] == c->y.shape[2] && used.shape[3] == c->y.shape[3];
}

// Whether each image has pixels enough to be a product of its own, with channels as its rows.
static bool goes_by_image(const convolution_t *c) {
  int64_t plane = count_between(&c->y, 2, 4);
  int64_t fewer_channels = glia_min(c->w.shape[0], c->w.shape[1]);
  return !c->channels_last && plane >= LEAST_PLANE && 2 * plane >= fewer_channels;
}

// [image, channel, pixel]
static glia_view_t planes_of(glia_builder_t *b, const glia_view_t *images) {
  glia_view_t planes = glia_build_reshaped(
      b, images,
      GLIA_LAYOUT(images->dtype, images->shape[0], images->shape[1], count_between(images, 2, 4)));
  return glia_build_packed(b, &planes);
}

// [1, pixel, channel] of a contiguous [image, row, column, channel].
static glia_view_t one_matrix(glia_builder_t *b, glia_view_t pixels) {
  return glia_build_reshaped(
      b, &pixels, GLIA_LAYOUT(pixels.dtype, 1, count_between(&pixels, 0, 3), pixels.shape[3]));
}

static glia_view_t swapped(glia_view_t matrices) {
  return permuted(matrices, (int[]){0, 2, 1});
}

static void multiply(glia_builder_t *b, glia_view_t product, glia_view_t left, glia_view_t right,
                     glia_view_t bias) {
  left.stride[0] *= left.shape[0] == product.shape[0];
  left.shape[0] = product.shape[0];
  if (is_present(&bias)) glia_view_broadcast(&bias, 3, product.shape);
  glia_build_matmul(b, product, left, right, bias, b->call->may_trade_accuracy);
}

// [1, channel of y, channel of x]
static glia_view_t weight_matrix(const convolution_t *c) {
  glia_view_t matrix = c->w;
  matrix.ndim = 2;
  return glia_view_unsqueeze(&matrix, 0);
}

// Each pixel of `to` becomes `weights` times the same pixel of `from`, plus the bias.
static void mix_channels(const convolution_t *c, const glia_view_t *to, glia_view_t weights,
                         glia_view_t *from) {
  glia_builder_t *b = c->builder;
  if (!goes_by_image(c)) {
    glia_view_t source = one_matrix(b, read_by_pixel(b, from)), target = write_by_pixel(b, to);
    multiply(b, one_matrix(b, target), source, swapped(weights), c->bias);
    written_by_pixel(b, to, &target);
    return;
  }
  glia_view_t target = *to;
  if (!glia_view_is_contiguous(to)) {
    target = glia_build_temporary(b, glia_layout_contiguous(to, to->dtype));
  }
  glia_view_t bias = is_present(&c->bias) ? glia_view_unsqueeze(&c->bias, 1) : c->bias;
  multiply(b, planes_of(b, &target), weights, planes_of(b, from), bias);
  glia_build_copy(b, to, &target);
}

static void correlate_channels(convolution_t *c) {
  glia_builder_t *b = c->builder;
  glia_view_t x = pixels_used(c), w = weight_matrix(c);
  if (!goes_by_image(c)) {
    glia_view_t y = one_matrix(b, read_by_pixel(b, &c->y));
    multiply(b, w, swapped(y), one_matrix(b, read_by_pixel(b, &x)), GLIA_NO_VIEW);
    return;
  }
  glia_view_t terms =
      glia_build_temporary(b, GLIA_LAYOUT(GLIA_F32, x.shape[0], w.shape[1], w.shape[2]));
  glia_view_t y = planes_of(b, &c->y);
  multiply(b, terms, y, swapped(planes_of(b, &x)), GLIA_NO_VIEW);
  glia_map_t m;
  glia_map_begin(&m, b, &terms, GLIA_F32);
  glia_map_reduce(&m, &w, GLIA_FN_ADD, load(&m, &terms));
}

// ---- Each operand from the other two ----

static void compute_y(convolution_t *c) {
  if (is_pointwise(c)) {
    glia_view_t x = pixels_used(c);
    mix_channels(c, &c->y, weight_matrix(c), &x);
  } else {
    emit(c, GLIA_OP_CONVOLUTION, &c->y, &c->x, &c->w);
  }
}

static void compute_x(convolution_t *c) {
  glia_view_t used = pixels_used(c);
  bool has_gaps = !glia_view_same_shape(&used, &c->x);
  if (is_pointwise(c) && !(has_gaps && is_present(&c->bias))) {
    if (has_gaps) glia_build_fill(c->builder, &c->x, 0);
    mix_channels(c, &used, swapped(weight_matrix(c)), &c->y);
  } else {
    emit(c, GLIA_OP_CONVOLUTION_INPUT, &c->x, &c->y, &c->w);
  }
}

static void compute_w(convolution_t *c) {
  if (is_pointwise(c)) {
    correlate_channels(c);
  } else {
    emit(c, GLIA_OP_CONVOLUTION_WEIGHT, &c->w, &c->x, &c->y);
  }
}

// ---- The operators ----

// A list with a number for each dimension of the images, or one for all. `least` is also the
// number that does nothing.
static bool read_pair(const glia_value_t *list, int dims, int64_t least, int64_t pair[2]) {
  REQUIRE(list->count == 1 || list->count == dims);
  pair[0] = dims == 1 ? least : list->items[0].integer;
  pair[1] = list->items[list->count - 1].integer;
  return glia_min(pair[0], pair[1]) >= least &&
         glia_max(pair[0], pair[1]) <= GLIA_MAX_CONVOLUTION_STEP;
}

static glia_view_t layout_of(const convolution_t *c, const glia_view_t *like) {
  return (c->channels_last ? glia_layout_channels_last : glia_layout_contiguous)(like, like->dtype);
}

// Finds the size of the output along an axis, from that of the input.
static bool find_size(const convolution_t *c, int axis, int64_t extra, int64_t *size) {
  int64_t taps = c->w.shape[2 + axis], stride = c->stride[axis];
  REQUIRE(glia_max(*size, taps) <= GLIA_MAX_CONVOLUTION_SIZE);
  int64_t lost = c->dilation[axis] * (taps - 1) - 2 * c->padding[axis];
  if (c->transposed) {
    REQUIRE(extra < glia_max(stride, c->dilation[axis]));
    *size = (*size - 1) * stride + lost + extra + 1;
  } else {
    REQUIRE(*size > lost);
    *size = (*size - lost - 1) / stride + 1;
  }
  return *size > 0 && *size <= GLIA_MAX_CONVOLUTION_SIZE;
}

// Reads (input, weight, _, stride, padding, dilation, transposed, output_padding, groups) from
// argument `first` on, and finds the output's layout.
static bool read_convolution(convolution_t *c, int first, glia_view_t *layout) {
  const glia_value_t *options = &c->builder->arguments[first + 3];
  const glia_view_t *input = tensor_at(c->builder, first), *w = tensor_at(c->builder, first + 1);
  REQUIRE(input && w && (w->ndim == 3 || w->ndim == 4) && input->ndim == w->ndim);
  REQUIRE(is_kernel_float(w->dtype) && input->dtype == w->dtype && !is_empty(input) &&
          !is_empty(w));
  int dims = w->ndim - 2;
  int64_t extra[2];
  REQUIRE(read_pair(&options[0], dims, 1, c->stride) &&
          read_pair(&options[1], dims, 0, c->padding));
  REQUIRE(read_pair(&options[2], dims, 1, c->dilation) && read_pair(&options[4], dims, 0, extra));
  c->transposed = options[3].integer;
  REQUIRE(c->transposed || extra[0] + extra[1] == 0);
  c->groups = options[5].integer;
  REQUIRE(c->groups > 0 && w->shape[0] % c->groups == 0);
  REQUIRE(glia_max(w->shape[0], w->shape[1] * c->groups) <= GLIA_MAX_CONVOLUTION_SIZE);
  const int64_t channels[] = {w->shape[1] * c->groups, w->shape[0]};
  REQUIRE(input->shape[1] == channels[c->transposed]);
  c->channels_last = glia_view_suggests_channels_last(input) || glia_view_suggests_channels_last(w);
  c->w = as_images(w);
  c->bias = GLIA_NO_VIEW;
  *layout = *input;
  layout->shape[1] = channels[!c->transposed];
  for (int axis = 2 - dims; axis < 2; axis++) {
    REQUIRE(find_size(c, axis, extra[axis], &layout->shape[axis + dims]));
  }
  REQUIRE(glia_shape_is_sane(layout->ndim, layout->shape));
  *layout = layout_of(c, layout);
  return true;
}

// (input, weight, bias, ...)
static bool lower_forward(glia_builder_t *b) {
  convolution_t c = {.builder = b};
  glia_view_t layout;
  REQUIRE(read_convolution(&c, 0, &layout) && is_optional_tensor(b, 2));
  const glia_view_t *bias = tensor_at(b, 2);
  if (bias) {
    REQUIRE(bias->dtype == layout.dtype && bias->ndim == 1 && bias->shape[0] == layout.shape[1]);
    c.bias = glia_build_packed(b, bias);
  }
  glia_view_t output = glia_build_result(b, 0, layout);
  c.x = as_images(c.transposed ? &output : tensor_at(b, 0));
  c.y = as_images(c.transposed ? tensor_at(b, 0) : &output);
  (c.transposed ? compute_x : compute_y)(&c);
  return true;
}

// (grad_output, input, weight, bias_sizes, ..., wanted) -> the three gradients
static bool lower_backward(glia_builder_t *b) {
  convolution_t c = {.builder = b};
  glia_view_t layout;
  const glia_view_t *grad = tensor_at(b, 0), *input = tensor_at(b, 1);
  const glia_value_t *wanted = &b->arguments[10];
  REQUIRE(read_convolution(&c, 1, &layout) && wanted->count == 3);
  REQUIRE(grad && grad->dtype == layout.dtype && glia_view_same_shape(grad, &layout));
  glia_view_t *input_side = c.transposed ? &c.y : &c.x, *output_side = c.transposed ? &c.x : &c.y;
  *output_side = as_images(grad);
  if (wanted->items[2].integer) {
    glia_view_t sums = glia_build_result(b, 2, GLIA_LAYOUT(grad->dtype, grad->shape[1]));
    while (sums.ndim < grad->ndim - 1) sums = glia_view_unsqueeze(&sums, 1);
    glia_map_t m;
    glia_map_begin(&m, b, grad, grad->dtype);
    glia_map_reduce(&m, &sums, GLIA_FN_ADD, load(&m, grad));
  }
  if (wanted->items[1].integer) {
    glia_view_t weight = c.w, result = glia_build_result(b, 1, layout_of(&c, tensor_at(b, 2)));
    *input_side = as_images(input);
    c.w = as_images(&result);
    compute_w(&c);
    c.w = weight;
  }
  if (wanted->items[0].integer) {
    glia_view_t result = glia_build_result(b, 0, layout_of(&c, input));
    *input_side = as_images(&result);
    (c.transposed ? compute_y : compute_x)(&c);
  }
  return true;
}

static const glia_operator_t rows[] = {
    TRADING_ROW("convolution", GLIA_NEW, lower_forward, 0),
    TRADING_ROW("_convolution", GLIA_NEW, lower_forward, 0),
    TRADING_ROW("convolution_backward", GLIA_NEW, lower_backward, 0),
};

const glia_family_t glia_convolution_family = {rows, GLIA_COUNT(rows)};
