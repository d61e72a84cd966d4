#include "lower/rows.h"

glia_view_t glia_rows_read(glia_builder_t *b, const glia_view_t *view, int dim) {
  glia_view_t moved = glia_view_move_last(view, dim);
  return glia_build_matrix(b, &moved, moved.ndim - 1);
}

glia_view_t glia_rows_to_write(glia_builder_t *b, const glia_view_t *view, int dim) {
  glia_view_t moved = glia_view_move_last(view, dim);
  int last = moved.ndim - 1;
  glia_view_t layout = GLIA_LAYOUT(view->dtype, count_between(&moved, 0, last), moved.shape[last]);
  if (!glia_view_is_contiguous(&moved)) return glia_build_temporary(b, layout);
  return glia_build_reshaped(b, &moved, layout);
}

void glia_rows_written(glia_builder_t *b, const glia_view_t *view, int dim,
                       const glia_view_t *matrix) {
  if (matrix->buffer == view->buffer) return;
  glia_view_t moved = glia_view_move_last(view, dim);
  glia_view_t written = glia_build_reshaped(b, matrix, moved);
  glia_build_copy(b, &moved, &written);
}
