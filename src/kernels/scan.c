// Running sums and the places of extremes.
//
// A task is a *strip*: some neighbouring `inner` positions of one `outer`, over the whole length.
// It is read tile by tile through the primitives and widened to float64 or int64, so that one loop
// serves every type and stride.
#include "kernels/scan.h"

#include <math.h>

#include "kernels/primitives.h"

enum {
  TILE = 512,
  STRIP_COLUMNS = 64,
  SHORTEST_FOLD = 32,  // a shorter tile is searched without first asking for its extreme
};

typedef union tile {
  double real[TILE];
  int64_t integer[TILE];
} tile_t;

typedef union strip_row {
  double real[STRIP_COLUMNS];
  int64_t integer[STRIP_COLUMNS];
} strip_row_t;

typedef struct strip {
  const glia_scan_t *scan;
  const glia_primitives_t *primitives;
  glia_dtype_t lane, wide;
  int64_t outer, column, columns;
} strip_t;

static glia_range_t share_strips(const glia_scan_t *scan, const glia_worker_t *worker) {
  return glia_worker_share(worker, scan->outer * glia_ceil_div(scan->inner, STRIP_COLUMNS), 1);
}

static strip_t strip_at(const glia_scan_t *scan, int64_t task) {
  int64_t across = glia_ceil_div(scan->inner, STRIP_COLUMNS),
          column = task % across * STRIP_COLUMNS;
  return (strip_t){.scan = scan,
                   .primitives = glia_primitives(),
                   .lane = glia_dtype_lane(scan->x.dtype),
                   .wide = glia_dtype_is_float(scan->x.dtype) ? GLIA_F64 : GLIA_I64,
                   .outer = task / across,
                   .column = column,
                   .columns = glia_min(STRIP_COLUMNS, scan->inner - column)};
}

// Where the tile that starts at `row` lies in `operand`.
static void *locate(const strip_t *strip, const glia_operand_t *operand, int64_t row,
                    glia_tile_layout_t *layout) {
  const int64_t *stride = operand->stride;
  int64_t rows = glia_min(TILE / strip->columns, strip->scan->length - row);
  *layout = (glia_tile_layout_t){rows, strip->columns, stride[1], stride[2]};
  int64_t offset = strip->outer * stride[0] + row * stride[1] + strip->column * stride[2];
  return (char *)operand->data + offset * glia_dtype_size(operand->dtype);
}

// Returns the number of rows.
static int64_t load_tile(const strip_t *strip, int64_t row, tile_t *tile) {
  glia_tile_layout_t layout;
  const void *source = locate(strip, &strip->scan->x, row, &layout);
  strip->primitives->load[strip->scan->x.dtype](tile, source, &layout);
  return layout.rows;
}

static void widen(const strip_t *strip, void *wide, const void *narrow, int64_t count) {
  strip->primitives->cast[strip->lane][strip->wide](wide, narrow, NULL, NULL, count);
}

// Each value gains the one a row above it; the first row gains `sums`, which then gets the last.
static void accumulate(const strip_t *strip, tile_t *tile, int64_t count, strip_row_t *sums) {
  for (int64_t column = 0; column < strip->columns; column++) {
    if (strip->wide == GLIA_F64) {
      double sum = sums->real[column];
      for (int64_t i = column; i < count; i += strip->columns) tile->real[i] = sum += tile->real[i];
      sums->real[column] = sum;
    } else {
      uint64_t sum = (uint64_t)sums->integer[column];
      for (int64_t i = column; i < count; i += strip->columns) {
        sum += (uint64_t)tile->integer[i];
        tile->integer[i] = (int64_t)sum;
      }
      sums->integer[column] = (int64_t)sum;
    }
  }
}

static void cumsum_strip(const strip_t *strip) {
  const glia_scan_t *scan = strip->scan;
  strip_row_t sums = {0};
  tile_t narrow, wide;
  for (int64_t row = 0, rows; row < scan->length; row += rows) {
    rows = load_tile(strip, row, &narrow);
    int64_t count = rows * strip->columns;
    widen(strip, &wide, &narrow, count);
    accumulate(strip, &wide, count, &sums);
    strip->primitives->cast[strip->wide][strip->lane](&narrow, &wide, NULL, NULL, count);
    glia_tile_layout_t layout;
    void *target = locate(strip, &scan->out, row, &layout);
    strip->primitives->store[scan->out.dtype](target, &narrow, &layout);
  }
}

void glia_cumsum(const glia_scan_t *scan, glia_worker_t *worker) {
  glia_range_t tasks = share_strips(scan, worker);
  for (int64_t task = tasks.begin; task < tasks.end; task++) {
    strip_t strip = strip_at(scan, task);
    cumsum_strip(&strip);
  }
}

static inline bool beats(const strip_t *strip, bool largest, const tile_t *tile, int64_t i,
                         const strip_row_t *best, int64_t column) {
  if (strip->wide == GLIA_I64) {
    int64_t value = tile->integer[i], holder = best->integer[column];
    return largest ? value > holder : value < holder;
  }
  double value = tile->real[i], holder = best->real[column];
  return !(largest ? value <= holder : value >= holder) && !isnan(holder);
}

// Most tiles of a long column hold nothing better, which one fold shows at SIMD speed.
static bool may_improve(const strip_t *strip, bool largest, const tile_t *narrow, int64_t count,
                        const strip_row_t *best) {
  if (strip->columns > 1 || count < SHORTEST_FOLD) return true;
  strip_row_t extreme;
  tile_t wide;
  strip->primitives->fold[largest ? GLIA_FN_MAX : GLIA_FN_MIN][strip->lane](&extreme, narrow,
                                                                            count);
  widen(strip, &wide, &extreme, 1);
  return beats(strip, largest, &wide, 0, best, 0);
}

static void arg_extreme_strip(const strip_t *strip, bool largest) {
  const glia_scan_t *scan = strip->scan;
  int64_t columns = strip->columns, place[STRIP_COLUMNS];
  strip_row_t best;
  tile_t narrow, wide;
  for (int64_t column = 0; column < columns; column++) place[column] = 0;
  for (int64_t row = 0, rows; row < scan->length; row += rows) {
    rows = load_tile(strip, row, &narrow);
    if (row > 0 && !may_improve(strip, largest, &narrow, rows, &best)) continue;
    widen(strip, &wide, &narrow, rows * columns);
    if (row == 0) memcpy(&best, &wide, (size_t)columns * sizeof(int64_t));
    for (int64_t column = 0; column < columns; column++) {
      for (int64_t k = 0, i = column; k < rows; k++, i += columns) {
        if (!beats(strip, largest, &wide, i, &best, column)) continue;
        best.integer[column] = wide.integer[i];  // the bits of either type
        place[column] = row + k;
      }
    }
  }
  int64_t *out = (int64_t *)scan->out.data + strip->outer * scan->out.stride[0];
  for (int64_t column = 0; column < columns; column++) {
    out[(strip->column + column) * scan->out.stride[1]] = place[column];
  }
}

void glia_arg_extreme(const glia_scan_t *scan, bool largest, glia_worker_t *worker) {
  glia_range_t tasks = share_strips(scan, worker);
  for (int64_t task = tasks.begin; task < tasks.end; task++) {
    strip_t strip = strip_at(scan, task);
    arg_extreme_strip(&strip, largest);
  }
}
