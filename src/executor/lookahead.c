#include "executor/lookahead.h"

enum { LEAST_STREAM_BYTES = 256 << 10 };  // a smaller view is likely to be in a near cache

// Counts the lines of a full tile of view `k`, and lists them unless `lines` is NULL. A run that
// starts inside a line shares that one with the tile before.
static int64_t list_lines(const glia_tiles_t *tiles, int k, glia_tile_line_t *lines) {
  const glia_tile_view_t *view = &tiles->views[k];
  int last = tiles->ndim - 1;
  glia_tile_layout_t runs = {tiles->rows, tiles->columns, view->stride[last - 1],
                             view->stride[last]};
  if (runs.column_stride > 2) {
    runs = (glia_tile_layout_t){runs.columns, runs.rows, runs.column_stride, runs.row_stride};
  }
  if (runs.column_stride == 0 || runs.column_stride > 2) return 0;
  if (runs.row_stride == runs.columns * runs.column_stride) {
    runs.columns *= runs.rows;
    runs.row_stride = 0;
  }
  int64_t bytes = runs.columns * runs.column_stride * view->element_bytes, count = 0;
  for (int64_t run = 0; run < (runs.row_stride ? runs.rows : 1); run++) {
    int64_t start = run * runs.row_stride * view->element_bytes;
    for (int64_t at = (bytes - 1) % GLIA_CACHE_LINE; at < bytes; at += GLIA_CACHE_LINE, count++) {
      if (lines) lines[count] = (glia_tile_line_t){(uintptr_t)(start + at), k};
    }
  }
  return count;
}

int64_t glia_lookahead_plan(glia_arena_t *arena, glia_tiles_t *tiles,
                            const glia_instruction_t *map) {
  int64_t count = 0;
  for (int k = 0; k < map->view_count; k++) {
    glia_view_t view = glia_view_distinct(map->views[k]);
    if (view.buffer < 0 ||
        glia_view_count(&view) * glia_dtype_size(view.dtype) < LEAST_STREAM_BYTES) {
      continue;
    }
    bool is_also_read = false;
    for (int j = k + 1; j < map->view_count; j++) {
      is_also_read |= glia_view_equal(&map->views[j], &map->views[k]);
    }
    if (is_also_read) continue;
    tiles->streams |= 1U << k;
    count += list_lines(tiles, k, NULL);
  }
  if (count == 0) return 0;
  glia_tile_line_t *lines = tiles->lines = GLIA_ARENA_NEW(arena, glia_tile_line_t, count);
  if (!lines) return -1;
  // The inputs are needed first.
  for (int i = 0; i < map->view_count; i++) {
    int k = (map->output_count + i) % map->view_count;
    if (tiles->streams >> k & 1) lines += list_lines(tiles, k, lines);
  }
  return count;
}
