#include "lower/windows.h"

bool glia_is_images(const glia_view_t *view) {
  return view && is_float(view->dtype) && (view->ndim == 3 || view->ndim == 4) && !is_empty(view);
}

// A list has a number for each axis, or one for both.
static bool read_number(const glia_value_t *list, int axis, int64_t least, int64_t *number) {
  REQUIRE(list->count == 1 || list->count == 2);
  *number = list->items[glia_min(axis, list->count - 1)].integer;
  return *number >= least && *number <= INT32_MAX;
}

bool glia_read_windows(const glia_view_t *images, const glia_value_t *options,
                       const glia_value_t *dilation, bool ceil_mode, glia_window_t windows[2]) {
  REQUIRE(glia_is_images(images));
  for (int axis = 0; axis < 2; axis++) {
    glia_window_t *w = &windows[axis];
    *w = (glia_window_t){.input = images->shape[images->ndim - 2 + axis], .dilation = 1};
    REQUIRE(read_number(&options[0], axis, 1, &w->taps));
    REQUIRE(read_number(&options[options[1].count > 0], axis, 1, &w->stride));
    REQUIRE(read_number(&options[2], axis, 0, &w->padding) && w->padding <= w->taps / 2);
    REQUIRE(!dilation || read_number(dilation, axis, 1, &w->dilation));
    int64_t room = w->input + 2 * w->padding - w->dilation * (w->taps - 1) - 1;
    if (ceil_mode) room += w->stride - 1;
    REQUIRE(room >= 0);
    w->output = room / w->stride + 1;
    if (ceil_mode && (w->output - 1) * w->stride >= w->input + w->padding) w->output--;
  }
  return true;
}

glia_view_t glia_images_layout(glia_builder_t *b, const glia_view_t *like, glia_dtype_t dtype,
                               int64_t height, int64_t width) {
  glia_view_t shape = *like;
  shape.shape[like->ndim - 2] = height;
  shape.shape[like->ndim - 1] = width;
  if (!glia_shape_is_sane(shape.ndim, shape.shape)) {
    b->declined = true;
    shape = *like;
  }
  return glia_view_suggests_channels_last(like) ? glia_layout_channels_last(&shape, dtype)
                                                : glia_layout_contiguous(&shape, dtype);
}

glia_term_t glia_map_coordinate(glia_map_t *m, int dim) {
  glia_view_t along = glia_view_contiguous(GLIA_POSITIONS, GLIA_I64, m->ndim, m->shape);
  for (int d = 0; d < m->ndim; d++) along.stride[d] = d == dim;
  return glia_map_load(m, &along);
}
