// What pooling and resampling share: images, whose last two dimensions are the height and the
// width, and the windows that move over them.
#ifndef GLIA_LOWER_WINDOWS_H
#define GLIA_LOWER_WINDOWS_H

#include "lower/map.h"

typedef struct glia_window {
  int64_t input, output;  // sizes along one axis
  int64_t taps, stride, padding, dilation;
} glia_window_t;

// Floats with or without a batch dimension, and not empty.
bool glia_is_images(const glia_view_t *view);

// `options` are (kernel_size, stride, padding). `dilation` is a list too, or NULL.
bool glia_read_windows(const glia_view_t *images, const glia_value_t *options,
                       const glia_value_t *dilation, bool ceil_mode, glia_window_t windows[2]);

// Images of another size, channels-last if `like` is. Declines the call if that is too large.
glia_view_t glia_images_layout(glia_builder_t *b, const glia_view_t *like, glia_dtype_t dtype,
                               int64_t height, int64_t width);

// The map's position along one of its dimensions, as int64.
glia_term_t glia_map_coordinate(glia_map_t *m, int dim);

#endif
