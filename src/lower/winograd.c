// MAPs turn the filter and each 4 x 4 window of the image into 16 *planes*, one batched MATMUL
// mixes the channels of each plane, and MAPs turn the planes back into pixels. The planes are four
// times the size of the images, so a few images go through at a time, and stay in the last-level
// cache.
#include "lower/winograd.h"

#include "lower/map.h"

enum { SIDE = 4, PLANES = SIDE * SIDE };
enum {
  LEAST_CHANNELS = 64,  // below these, the transforms cost what the product saves
  LEAST_SQUARES = 128,
  TURN_SQUARES = 512,  // enough to pay for packing the filter's planes again
  MOST_TURNS = 16,
  MOST_PLANE_FLOATS = 1 << 22,  // of one turn: 16 planes of these are 256 MiB
};

// Takes a square of values v to matrix @ v @ matrix^T.
typedef struct transform {
  int rows, columns;
  float matrix[SIDE][SIDE];
} transform_t;

static const transform_t from_window = {
    4, 4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}};
static const transform_t from_filter = {
    4, 3, {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
static const transform_t to_square = {2, 4, {{1, 1, 1, 0}, {0, 1, -1, -1}}};
// The transposes of the last two, for the filter's gradient.
static const transform_t to_filter = {
    3, 4, {{1, 0.5F, 0.5F, 0}, {0, 0.5F, -0.5F, 0}, {0, 0.5F, 0.5F, 1}}};
static const transform_t from_square = {4, 2, {{1, 0}, {1, 1}, {1, -1}, {0, -1}}};

// A square of views that differ in their offsets.
typedef struct grid {
  glia_view_t first;
  int64_t down, across;
} grid_t;

static glia_view_t view_at(const grid_t *grid, int row, int column) {
  glia_view_t view = grid->first;
  view.offset += row * grid->down + column * grid->across;
  return view;
}

// Reads only the terms whose coefficient is not 0.
static glia_term_t combine(glia_map_t *m, const float *coefficients, const glia_term_t *terms,
                           int count) {
  glia_term_t sum = -1;
  for (int k = 0; k < count; k++) {
    float factor = coefficients[k];
    if (factor == 0) continue;
    if (sum < 0) {
      sum = factor == 1 ? terms[k] : mul(m, terms[k], constant(m, factor));
    } else if (factor == 1 || factor == -1) {
      sum = binary(m, factor > 0 ? GLIA_FN_ADD : GLIA_FN_SUB, sum, terms[k]);
    } else {
      sum = mul_add(m, terms[k], constant(m, factor), sum);
    }
  }
  return sum;
}

// One MAP for each row of the result.
static void apply(glia_builder_t *b, const transform_t *t, grid_t to, grid_t from) {
  for (int row = 0; row < t->rows; row++) {
    glia_map_t m;
    glia_map_begin(&m, b, &to.first, GLIA_F32);
    glia_term_t mixed[SIDE] = {0}, loaded[SIDE] = {0};
    for (int column = 0; column < t->columns; column++) {
      for (int k = 0; k < t->columns; k++) {
        glia_view_t view = view_at(&from, k, column);
        if (t->matrix[row][k] != 0) loaded[k] = load(&m, &view);
      }
      mixed[column] = combine(&m, t->matrix[row], loaded, t->columns);
    }
    for (int column = 0; column < t->rows; column++) {
      glia_view_t view = view_at(&to, row, column);
      glia_map_store(&m, &view, combine(&m, t->matrix[column], mixed, t->columns));
    }
    glia_map_end(&m);
  }
}

// ---- Grids over filters, images and planes ----

static grid_t taps_of(const glia_view_t *filter) {
  grid_t taps = {*filter, filter->stride[1], filter->stride[2]};
  taps.first.ndim = 2;
  taps.first.shape[1] = filter->shape[3];
  taps.first.stride[1] = filter->stride[3];
  return taps;
}

// The pixels of each square, and those that follow them. `squares` is [image, row, column].
static grid_t pixels_of(const glia_view_t *images, const int64_t *squares) {
  grid_t pixels = {*images, images->stride[1], images->stride[2]};
  for (int d = 1; d <= 2; d++) {
    pixels.first.shape[d] = squares[d];
    pixels.first.stride[d] *= 2;
  }
  return pixels;
}

// Each of [plane, row, column] with the shape of `like`'s views.
static grid_t planes_of(const glia_view_t *planes, const grid_t *like) {
  return (grid_t){
      glia_view_contiguous(planes->buffer, GLIA_F32, like->first.ndim, like->first.shape),
      SIDE * planes->stride[0], planes->stride[0]};
}

static glia_view_t new_planes(glia_builder_t *b, int64_t rows, int64_t columns) {
  return glia_build_temporary(b, GLIA_LAYOUT(GLIA_F32, PLANES, rows, columns));
}

// ---- The steps ----

static int64_t count_squares(const glia_view_t *images, int64_t squares[3]) {
  squares[0] = images->shape[0];
  for (int d = 1; d <= 2; d++) squares[d] = glia_ceil_div(images->shape[d], 2);
  return squares[0] * squares[1] * squares[2];
}

// A channels-last copy that starts with `padding`, and covers the windows of all the squares.
static glia_view_t padded(glia_builder_t *b, const glia_view_t *images, const int64_t *padding,
                          const int64_t *squares, int64_t overlap) {
  glia_view_t all =
      glia_build_temporary(b, GLIA_LAYOUT(images->dtype, squares[0], 2 * squares[1] + overlap,
                                          2 * squares[2] + overlap, images->shape[3]));
  glia_view_t middle = all;
  for (int d = 1; d <= 2; d++) {
    int64_t begin = padding[d - 1], end = begin + images->shape[d];
    glia_view_t before = glia_view_narrow(&middle, d, 0, begin);
    glia_view_t after = glia_view_narrow(&middle, d, end, middle.shape[d] - end);
    glia_build_fill(b, &before, 0);
    glia_build_fill(b, &after, 0);
    middle = glia_view_narrow(&middle, d, begin, images->shape[d]);
  }
  glia_build_copy(b, &middle, images);
  return all;
}

// [plane, square, channel]
static glia_view_t transformed(glia_builder_t *b, const transform_t *t, const glia_view_t *images,
                               const int64_t *padding, const int64_t *squares) {
  glia_view_t source = padded(b, images, padding, squares, t->columns - 2);
  glia_view_t planes = new_planes(b, squares[0] * squares[1] * squares[2], images->shape[3]);
  grid_t pixels = pixels_of(&source, squares);
  apply(b, t, planes_of(&planes, &pixels), pixels);
  return planes;
}

static glia_view_t swapped(glia_view_t planes) {
  glia_view_permute(&planes, (int[]){0, 2, 1});
  return planes;
}

// `filter` is [plane, channel of from, channel of to].
static void convolve(glia_builder_t *b, const glia_view_t *to, const glia_view_t *from,
                     const glia_view_t *filter, const int64_t *padding, const glia_view_t *bias) {
  int64_t squares[3], count = count_squares(to, squares), channels = to->shape[3];
  glia_view_t windows = transformed(b, &from_window, from, padding, squares);
  glia_view_t products = new_planes(b, count, channels);
  // The transforms would magnify the error of a product that traded accuracy as well.
  glia_build_matmul(b, products, windows, *filter, GLIA_NO_VIEW, false);
  glia_view_t sums = glia_build_temporary(
      b, GLIA_LAYOUT(GLIA_F32, squares[0], 2 * squares[1], 2 * squares[2], channels));
  grid_t pixels = pixels_of(&sums, squares);
  apply(b, &to_square, pixels, planes_of(&products, &pixels));
  memcpy(sums.shape, to->shape, sizeof sums.shape);
  glia_map_t m;
  glia_map_begin(&m, b, to, GLIA_F32);
  glia_term_t sum = load(&m, &sums);
  glia_map_finish(&m, to, is_present(bias) ? add(&m, sum, load(&m, bias)) : sum);
}

// Sets the filter's planes to their gradient, or adds it to them.
static void correlate(glia_builder_t *b, const glia_winograd_t *c, const glia_view_t *filter,
                      bool adds) {
  int64_t squares[3];
  count_squares(&c->y, squares);
  glia_view_t windows = transformed(b, &from_window, &c->x, c->padding, squares);
  glia_view_t grads = transformed(b, &from_square, &c->y, (int64_t[]){0, 0}, squares);
  glia_build_matmul(b, *filter, swapped(grads), windows, adds ? *filter : GLIA_NO_VIEW, false);
}

static int64_t images_per_turn(const glia_winograd_t *c) {
  int64_t squares[3], turns = count_squares(&c->y, squares) / TURN_SQUARES;
  return glia_ceil_div(squares[0], glia_min(glia_max(turns, 1), MOST_TURNS));
}

bool glia_winograd_pays(const glia_winograd_t *c) {
  const int64_t *filter = c->w.shape;
  REQUIRE(filter[1] == 3 && filter[2] == 3 && glia_min(filter[0], filter[3]) >= LEAST_CHANNELS);
  for (int d = 1; d <= 2; d++) {
    REQUIRE(c->padding[d - 1] <= 2 && c->y.shape[d] == c->x.shape[d] + 2 * c->padding[d - 1] - 2);
    REQUIRE(c->y.shape[d] >= SIDE);
  }
  int64_t squares[3], count = count_squares(&c->y, squares);
  int64_t per_turn = count / squares[0] * images_per_turn(c);
  return count >= LEAST_SQUARES && per_turn <= MOST_PLANE_FLOATS / (filter[0] + filter[3]);
}

void glia_build_winograd(glia_builder_t *b, glia_opcode_t opcode, const glia_winograd_t *c) {
  glia_view_t filter = new_planes(b, c->w.shape[0], c->w.shape[3]), across = swapped(filter);
  grid_t taps = taps_of(&c->w);
  // The input's gradient is a convolution of y with the filter turned round.
  if (opcode == GLIA_OP_CONVOLUTION_INPUT) {
    taps = (grid_t){view_at(&taps, 2, 2), -taps.down, -taps.across};
  }
  if (opcode != GLIA_OP_CONVOLUTION_WEIGHT) apply(b, &from_filter, planes_of(&filter, &taps), taps);
  const int64_t other_padding[] = {2 - c->padding[0], 2 - c->padding[1]};
  int64_t images = c->x.shape[0], step = images_per_turn(c);
  for (int64_t first = 0; first < images; first += step) {
    glia_winograd_t turn = *c;
    turn.x = glia_view_narrow(&c->x, 0, first, glia_min(step, images - first));
    turn.y = glia_view_narrow(&c->y, 0, first, turn.x.shape[0]);
    if (opcode == GLIA_OP_CONVOLUTION) {
      convolve(b, &turn.y, &turn.x, &across, c->padding, &c->bias);
    } else if (opcode == GLIA_OP_CONVOLUTION_INPUT) {
      convolve(b, &turn.x, &turn.y, &filter, other_padding, &c->bias);
    } else {
      correlate(b, &turn, &filter, first > 0);
    }
  }
  if (opcode == GLIA_OP_CONVOLUTION_WEIGHT) apply(b, &to_filter, taps, planes_of(&filter, &taps));
}
