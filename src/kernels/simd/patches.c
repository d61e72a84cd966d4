// The loops over a convolution's patches. Channels are contiguous, so all of them run along those,
// whatever the strides and however small the image.
#include "kernels/patches.h"

#include "kernels/simd/gemm.h"

// Where a position's window starts in the source.
typedef struct corner {
  int64_t image_row, row;  // the first counts the rows of the images before
  int64_t element;         // within the row
} corner_t;

static void find_corners(corner_t *corners, const glia_sweep_t *sweep, glia_range_t positions) {
  const glia_sweep_axis_t *height = &sweep->height, *width = &sweep->width;
  int64_t line = positions.begin / width->positions, column = positions.begin % width->positions;
  int64_t image = line / height->positions, row = line % height->positions;
  for (int64_t i = 0; i < positions.end - positions.begin; i++) {
    corners[i] = (corner_t){image * height->source.size, glia_place(height->source, row),
                            glia_place(width->source, column) * sweep->source.row_stride};
    if (++column < width->positions) continue;
    column = 0;
    if (++row < height->positions) continue;
    row = 0;
    image++;
  }
}

// Columns of the patch matrix that are contiguous in the source too.
typedef struct run {
  int64_t row, element;  // from the corner
  int64_t count;
} run_t;

static run_t run_at(const glia_sweep_t *sweep, int64_t group, glia_range_t columns) {
  const glia_sweep_axis_t *width = &sweep->width;
  int64_t channels = sweep->source_channels;
  int64_t tap = columns.begin / channels, channel = columns.begin % channels;
  int64_t across = tap % width->taps;
  int64_t taps = sweep->groups == 1 && width->spacing == 1 ? width->taps - across : 1;
  return (run_t){tap / width->taps * sweep->height.spacing,
                 across * width->spacing * sweep->source.row_stride + group * channels + channel,
                 glia_min(taps * channels - channel, columns.end - columns.begin)};
}

// Column `i` of a row of the target.
GLIA_INLINE float *at(glia_panels_t row, int64_t i) {
  return row.data + (uint64_t)i / TILE_COLUMNS * row.panel_stride + (uint64_t)i % TILE_COLUMNS;
}

GLIA_INLINE void clear(glia_panels_t row, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; i += VEC_LANES) vec_store(at(row, i), (vec_t){0});
}

// `count` is whole vectors.
GLIA_INLINE void copy_vectors(glia_dtype_t dtype, glia_panels_t row, const void *source,
                              int64_t from, int64_t count) {
  int64_t end = from + count;
  for (; from + TILE_COLUMNS <= end; from += TILE_COLUMNS, row.data += row.panel_stride) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < TILE_COLUMNS; i += VEC_LANES) {
      vec_store(row.data + i, vec_load_as(dtype, source, from + i));
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < TILE_COLUMNS - VEC_LANES; i += VEC_LANES) {
    if (from + i < end) vec_store(row.data + i, vec_load_as(dtype, source, from + i));
  }
}

GLIA_INLINE void gather_run(glia_dtype_t dtype, glia_panels_t target, const glia_sweep_t *sweep,
                            const corner_t *corners, int64_t rows, run_t run) {
  const void *source = sweep->source.data;
  int64_t height = sweep->height.source.size, whole = glia_round_up(run.count, VEC_LANES);
  int64_t length = sweep->width.source.size * sweep->source.row_stride;
  for (const corner_t *corner = corners; corner < corners + rows;
       corner++, target.data += target.row_stride) {
    int64_t row = corner->row + run.row, element = corner->element + run.element;
    bool has_row = row >= 0 && row < height;
    int64_t from = has_row ? (corner->image_row + row) * length + element : 0;
    if (__builtin_expect(has_row && element >= 0 && element + whole <= length, 1)) {
      copy_vectors(dtype, target, source, from, whole);
      continue;
    }
    int64_t begin = glia_max(-element, 0), end = glia_min(length - element, run.count);
    if (!has_row || begin >= end) {
      clear(target, 0, run.count);
      continue;
    }
    clear(target, 0, begin);
    for (int64_t i = begin; i < end; i += VEC_LANES) {
      vec_store(at(target, i), vec_load_up_to(dtype, source, from + i, end - i));
    }
    clear(target, end, run.count);
  }
}

static void gather(glia_panels_t target, const glia_sweep_t *sweep, int64_t group,
                   glia_range_t rows, glia_range_t columns) {
  corner_t corners[GLIA_PATCH_ROWS];
  find_corners(corners, sweep, rows);
  while (columns.begin < columns.end) {
    run_t run = run_at(sweep, group, columns);
    GEMM_FOR_DTYPE(sweep->source.dtype, gather_run, target, sweep, corners, rows.end - rows.begin,
                   run);
    target.data = at(target, run.count);
    columns.begin += run.count;
  }
}

// ---- Groups of one channel ----

enum { WIDE = 4 };  // vectors of channels at a time

// The i below `count` for which first + i * step lies in [0, size).
static glia_range_t inside(int64_t first, int64_t step, int64_t count, int64_t size) {
  glia_range_t range = {0, count};
  if (first < 0) range.begin = glia_ceil_div(-first, step);
  if (first + (count - 1) * step >= size) {
    range.end = first < size ? glia_ceil_div(size - first, step) : 0;
  }
  return range;
}

// One position's taps that lie inside the source.
typedef struct window {
  int64_t rows, columns;
  int64_t source, source_down, source_across;  // in elements
  int64_t tap, tap_down, tap_across;           // likewise
  int64_t target;
} window_t;

// `vectors` is a constant, and `count` channels remain.
GLIA_INLINE void filter(glia_dtype_t dtype, int vectors, const glia_sweep_t *sweep,
                        const window_t *window, const float *taps, int64_t channel, int64_t count) {
  vec_t sums[WIDE] = {0};
  for (int64_t r = 0; r < window->rows; r++) {
    int64_t from = window->source + r * window->source_down + channel;
    int64_t tap = window->tap + r * window->tap_down + channel;
    for (int64_t s = 0; s < window->columns; s++) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; v++) {
        vec_t x = vec_load_up_to(dtype, sweep->source.data, from + v * VEC_LANES, count);
        sums[v] = vec_fma(x, vec_load(taps + tap + v * VEC_LANES), sums[v]);
      }
      from += window->source_across;
      tap += window->tap_across;
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; v++) {
    int64_t at = channel + v * VEC_LANES;
    if (sweep->bias.data) sums[v] += vec_load_up_to(sweep->bias.dtype, sweep->bias.data, at, count);
    vec_store_up_to(sweep->target.dtype, sweep->target.data, window->target + at, sums[v], count);
  }
}

GLIA_INLINE void filter_channels(glia_dtype_t dtype, const glia_sweep_t *sweep,
                                 const window_t *window, const float *taps) {
  int64_t channels = sweep->groups, c = 0;
  for (; c + (int64_t)WIDE * VEC_LANES <= channels; c += (int64_t)WIDE * VEC_LANES) {
    filter(dtype, WIDE, sweep, window, taps, c, VEC_LANES);
  }
  for (; c < channels; c += VEC_LANES) filter(dtype, 1, sweep, window, taps, c, channels - c);
}

static void depthwise(const glia_sweep_t *sweep, int64_t line, const float *taps, int64_t stride) {
  const glia_sweep_axis_t *height = &sweep->height, *width = &sweep->width;
  int64_t channels = sweep->groups, top = glia_place(height->source, line % height->positions);
  glia_range_t down = inside(top, height->spacing, height->taps, height->source.size);
  if (down.begin >= down.end) down = (glia_range_t){0, 0};
  int64_t row = line / height->positions * height->source.size + top + down.begin * height->spacing;
  window_t window = {.rows = down.end - down.begin,
                     .source_down = height->spacing * width->source.size * channels,
                     .source_across = width->spacing * channels,
                     .tap_down = height->weight.step * width->weight.size * stride,
                     .tap_across = width->weight.step * stride,
                     .target = glia_sweep_target(sweep, line, 0) * channels};
  for (int64_t column = 0; column < width->positions; column++) {
    int64_t left = glia_place(width->source, column);
    glia_range_t across = inside(left, width->spacing, width->taps, width->source.size);
    window.columns = across.end - across.begin;
    if (window.rows > 0 && window.columns > 0) {
      window.source = (row * width->source.size + left + across.begin * width->spacing) * channels;
      window.tap = stride * (glia_place(height->weight, down.begin) * width->weight.size +
                             glia_place(width->weight, across.begin));
    }
    GEMM_FOR_DTYPE(sweep->source.dtype, filter_channels, sweep, &window, taps);
    window.target += width->target.step * channels;
  }
}

// The pixels that one tap pairs along a line: how many, and their first elements.
typedef struct pairs_of_pixels {
  int64_t count, source, target;
} pairs_of_pixels_t;

GLIA_INLINE void correlate(glia_dtype_t dtype, int vectors, const glia_sweep_t *sweep,
                           pairs_of_pixels_t pairs, float *tap, int64_t channel, int64_t count) {
  vec_t sums[WIDE] = {0};
  for (int64_t i = 0; i < pairs.count; i++) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++) {
      int64_t at = channel + v * VEC_LANES;
      vec_t x = vec_load_up_to(dtype, sweep->source.data, pairs.source + at, count);
      vec_t y = vec_load_up_to(sweep->target.dtype, sweep->target.data, pairs.target + at, count);
      sums[v] = vec_fma(x, y, sums[v]);
    }
    pairs.source += sweep->width.source.step * sweep->groups;
    pairs.target += sweep->width.target.step * sweep->groups;
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < vectors; v++) {
    float *total = tap + channel + v * VEC_LANES;
    vec_store(total, vec_load(total) + sums[v]);
  }
}

GLIA_INLINE void correlate_channels(glia_dtype_t dtype, const glia_sweep_t *sweep,
                                    pairs_of_pixels_t pairs, float *tap) {
  int64_t channels = sweep->groups, c = 0;
  for (; c + (int64_t)WIDE * VEC_LANES <= channels; c += (int64_t)WIDE * VEC_LANES) {
    correlate(dtype, WIDE, sweep, pairs, tap, c, VEC_LANES);
  }
  for (; c < channels; c += VEC_LANES) correlate(dtype, 1, sweep, pairs, tap, c, channels - c);
}

static void depthwise_taps(const glia_sweep_t *sweep, int64_t line, float *taps, int64_t stride) {
  const glia_sweep_axis_t *height = &sweep->height, *width = &sweep->width;
  int64_t top = glia_place(height->source, line % height->positions);
  glia_range_t down = inside(top, height->spacing, height->taps, height->source.size);
  for (int64_t r = down.begin; r < down.end; r++) {
    int64_t row = line / height->positions * height->source.size + top + r * height->spacing;
    for (int64_t s = 0; s < width->taps; s++) {
      int64_t left = width->source.first + s * width->spacing;
      glia_range_t met = inside(left, width->source.step, width->positions, width->source.size);
      if (met.begin >= met.end) continue;
      int64_t pixel = row * width->source.size + left + met.begin * width->source.step;
      pairs_of_pixels_t pairs = {met.end - met.begin, pixel * sweep->groups,
                                 glia_sweep_target(sweep, line, met.begin) * sweep->groups};
      int64_t tap =
          glia_place(height->weight, r) * width->weight.size + glia_place(width->weight, s);
      GEMM_FOR_DTYPE(sweep->source.dtype, correlate_channels, sweep, pairs, taps + tap * stride);
    }
  }
}

const glia_patch_kernels_t GLIA_SIMD(glia_patch_kernels) = {gather, depthwise, depthwise_taps};
