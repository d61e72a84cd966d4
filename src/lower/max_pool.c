// Max pooling. Each tap of the window is a strided view of the padded images, and MAPs run through
// the taps in order, keeping the best value so far and where in the window it was.
#include <math.h>

#include "lower/operators.h"
#include "lower/windows.h"

enum { TAPS_PER_MAP = 9, MOST_TAPS = 256, EXACT_IN_FLOAT = 1 << 24 };

// The part of the padded axis that the windows cover.
static int64_t reach(const glia_window_t *w) {
  return (w->output - 1) * w->stride + (w->taps - 1) * w->dilation + 1;
}

static void fill_outside(glia_builder_t *b, glia_view_t *view, int dim, const glia_window_t *w) {
  int64_t end = glia_min(w->padding + w->input, view->shape[dim]);
  glia_view_t before = glia_view_narrow(view, dim, 0, w->padding);
  glia_view_t after = glia_view_narrow(view, dim, end, view->shape[dim] - end);
  glia_build_fill(b, &before, -INFINITY);
  glia_build_fill(b, &after, -INFINITY);
  *view = glia_view_narrow(view, dim, w->padding, end - w->padding);
}

static glia_view_t padded(glia_builder_t *b, const glia_view_t *x, const glia_window_t w[2]) {
  bool inside = w[0].padding + w[1].padding == 0;
  if (inside && reach(&w[0]) <= w[0].input && reach(&w[1]) <= w[1].input) return *x;
  glia_view_t layout = glia_images_layout(b, x, x->dtype, reach(&w[0]), reach(&w[1]));
  glia_view_t all = glia_build_temporary(b, layout), middle = all, used = *x;
  for (int axis = 0, d = x->ndim - 2; axis < 2 && !b->declined; axis++, d++) {
    fill_outside(b, &middle, d, &w[axis]);
    used.shape[d] = middle.shape[d];
  }
  glia_build_copy(b, &middle, &used);
  return all;
}

static glia_view_t tap_view(glia_view_t images, const glia_window_t w[2], const int64_t tap[2]) {
  for (int axis = 0, d = images.ndim - 2; axis < 2; axis++, d++) {
    images = glia_view_narrow(&images, d, tap[axis] * w[axis].dilation, w[axis].output);
    images.stride[d] *= w[axis].output > 1 ? w[axis].stride : 1;
  }
  return images;
}

// The winner's distance from the window's corner in the image, or -1 while there is none.
typedef struct contest {
  glia_view_t value, distance;
} contest_t;

// As in PyTorch, the first of equal values wins, and the last NaN.
static void compare_taps(glia_builder_t *b, const glia_view_t *images, const glia_window_t w[2],
                         int64_t first, const contest_t *before, const contest_t *after) {
  glia_map_t m;
  glia_map_begin(&m, b, &after->value, images->dtype);
  glia_term_t best = first ? load(&m, &before->value) : constant(&m, -INFINITY);
  glia_term_t distance = first ? load(&m, &before->distance) : constant(&m, -1);
  for (int64_t t = first; t < glia_min(first + TAPS_PER_MAP, w[0].taps * w[1].taps); t++) {
    const int64_t tap[] = {t / w[1].taps, t % w[1].taps};
    glia_view_t view = tap_view(*images, w, tap);
    glia_term_t value = load(&m, &view), greater = less(&m, best, value);
    glia_term_t wins = binary(&m, GLIA_FN_OR, greater, binary(&m, GLIA_FN_NE, value, value));
    int64_t here = tap[0] * w[0].dilation * w[1].input + tap[1] * w[1].dilation;
    best = binary(&m, GLIA_FN_MAX, best, value);
    distance = where(&m, wins, constant(&m, (double)here), distance);
  }
  glia_map_store(&m, &after->value, best);
  glia_map_finish(&m, &after->distance, distance);
}

// For each window, the index of its corner, or of its first tap that is not before the image.
static glia_view_t window_starts(glia_builder_t *b, const glia_window_t w[2], bool skips_padding) {
  glia_view_t starts = glia_build_temporary(b, GLIA_LAYOUT(GLIA_I64, w[0].output, w[1].output));
  glia_map_t m;
  glia_map_begin(&m, b, &starts, GLIA_I64);
  glia_term_t start[2];
  for (int axis = 0; axis < 2; axis++) {
    glia_term_t position = glia_map_coordinate(&m, axis);
    position = mul(&m, position, integer_constant(&m, w[axis].stride));
    start[axis] = sub(&m, position, integer_constant(&m, w[axis].padding));
    if (!skips_padding) continue;
    position = binary(&m, GLIA_FN_REMAINDER, start[axis], integer_constant(&m, w[axis].dilation));
    start[axis] = binary(&m, GLIA_FN_MAX, start[axis], position);
  }
  glia_map_finish(&m, &starts, mul_add(&m, start[0], integer_constant(&m, w[1].input), start[1]));
  return starts;
}

static void find_indices(glia_builder_t *b, const glia_view_t *indices,
                         const glia_view_t *distances, const glia_window_t w[2]) {
  glia_view_t corners = window_starts(b, w, false), firsts = window_starts(b, w, true);
  glia_map_t m;
  glia_map_begin(&m, b, indices, GLIA_I64);
  glia_term_t distance = load(&m, distances), won = add(&m, distance, load(&m, &corners));
  glia_term_t none = less(&m, distance, integer_constant(&m, 0));
  glia_map_finish(&m, indices, where(&m, none, load(&m, &firsts), won));
}

// (x, kernel_size, stride, padding, dilation, ceil_mode) -> (y, indices)
static bool lower_forward(glia_builder_t *b) {
  const glia_view_t *x = tensor_at(b, 0);
  glia_window_t w[2];
  REQUIRE(glia_read_windows(x, &b->arguments[1], &b->arguments[4], integer_at(b, 5), w));
  int64_t taps = w[0].taps * w[1].taps;
  REQUIRE(taps <= MOST_TAPS && w[0].taps * w[0].dilation < EXACT_IN_FLOAT / reach(&w[1]));
  REQUIRE(w[0].taps * w[0].dilation < EXACT_IN_FLOAT / w[1].input);
  glia_view_t images = padded(b, x, w);
  glia_view_t layout = glia_images_layout(b, x, x->dtype, w[0].output, w[1].output);
  REQUIRE(!b->declined);
  contest_t before = {GLIA_NO_VIEW, GLIA_NO_VIEW};
  for (int64_t first = 0; first < taps; first += TAPS_PER_MAP) {
    contest_t after = {first + TAPS_PER_MAP < taps ? glia_build_temporary(b, layout)
                                                   : glia_build_result(b, 0, layout),
                       layout};
    after.distance.dtype = GLIA_F32;
    after.distance = glia_build_temporary(b, after.distance);
    compare_taps(b, &images, w, first, &before, &after);
    before = after;
  }
  layout.dtype = GLIA_I64;
  glia_view_t indices = glia_build_result(b, 1, layout);
  find_indices(b, &indices, &before.distance, w);
  return true;
}

// (grad_y, x, kernel_size, stride, padding, dilation, ceil_mode, indices)
static bool lower_backward(glia_builder_t *b) {
  const glia_view_t *grad_y = tensor_at(b, 0), *x = tensor_at(b, 1), *indices = tensor_at(b, 7);
  glia_window_t w[2];
  REQUIRE(glia_read_windows(x, &b->arguments[2], &b->arguments[5], integer_at(b, 6), w));
  glia_view_t y = glia_images_layout(b, x, x->dtype, w[0].output, w[1].output);
  REQUIRE(grad_y && grad_y->dtype == x->dtype && glia_view_same_shape(grad_y, &y));
  REQUIRE(indices && indices->dtype == GLIA_I64 && glia_view_same_shape(indices, &y));
  glia_view_t layout = glia_images_layout(b, x, x->dtype, w[0].input, w[1].input);
  glia_view_t grad_x = glia_build_result(b, 0, layout), sums = grad_x;
  layout.dtype = (uint8_t)glia_dtype_lane(x->dtype);
  if (layout.dtype != x->dtype) sums = glia_build_temporary(b, layout);
  glia_view_t terms = glia_build_converted(b, grad_y, layout.dtype), table = sums;
  int last = x->ndim - 1;
  table.shape[table.ndim] = w[0].input * w[1].input;
  table.stride[table.ndim++] = sums.stride[last];
  for (int axis = 0; axis < 2; axis++) {
    table.shape[last - 1 + axis] = w[axis].output;
    table.stride[last - 1 + axis] = 0;
  }
  glia_view_t checked = glia_build_check(b, indices, GLIA_CHECK_INDEX, table.shape[x->ndim], 0);
  glia_build_fill(b, &sums, 0);
  glia_build(b, (glia_instruction_t){GLIA_OP_SCATTER, VIEWS(1, table, terms, checked),
                                     ATTRIBUTES({true})});
  glia_build_copy(b, &grad_x, &sums);
  return true;
}

static const glia_operator_t rows[] = {
    ROW("max_pool2d_with_indices", GLIA_NEW, lower_forward, 0),
    ROW("max_pool2d_with_indices_backward", GLIA_NEW, lower_backward, 0),
};

const glia_family_t glia_max_pool_family = {rows, GLIA_COUNT(rows)};
