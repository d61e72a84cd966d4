// The patches of a convolution, and the loops over them that simd/patches.c defines once per ISA.
//
// A *sweep* moves a window over a channels-last image. Its *patch matrix* has a row for each
// position [image, row, column] and a column for each [tap row, tap column, channel of one group].
// That matrix is never whole in memory.
#ifndef GLIA_KERNELS_PATCHES_H
#define GLIA_KERNELS_PATCHES_H

#include "kernels/gemm.h"

enum { GLIA_PATCH_ROWS = 48 };  // the most that are gathered at once

// Evenly spaced places among `size`.
typedef struct glia_places {
  int64_t first, step, size;
} glia_places_t;

static inline int64_t glia_place(glia_places_t places, int64_t index) {
  return places.first + index * places.step;
}

typedef struct glia_sweep_axis {
  int64_t positions, taps;  // there may be no taps
  glia_places_t source;     // of each position's first tap, which may lie outside
  int64_t spacing;          // between the taps in the source; positive
  glia_places_t weight;     // of each tap
  glia_places_t target;     // of each position
} glia_sweep_axis_t;

typedef struct glia_sweep {
  int64_t batch, groups;
  int64_t source_channels, target_channels;  // of one group
  glia_sweep_axis_t height, width;
  glia_matrix_t source, target;  // a row for each pixel
  glia_matrix_t bias;            // optional: one row
} glia_sweep_t;

// The row of `target` for a position. `line` counts the rows of positions through all images.
static inline int64_t glia_sweep_target(const glia_sweep_t *sweep, int64_t line, int64_t column) {
  const glia_sweep_axis_t *height = &sweep->height;
  int64_t row = line / height->positions * height->target.size +
                glia_place(height->target, line % height->positions);
  return row * sweep->width.target.size + glia_place(sweep->width.target, column);
}

typedef struct glia_patch_kernels {
  // Widens a part of one group's patch matrix. Up to a vector past each row of it is spoiled.
  // `target` is a plain matrix, unless the channels and the first column are whole panels.
  void (*gather)(glia_panels_t target, const glia_sweep_t *sweep, int64_t group, glia_range_t rows,
                 glia_range_t columns);

  // These two are for groups of one channel, and work on one line of positions. `taps` has a row
  // for each tap of the weight, which is `stride` long and can be accessed up to a whole vector.
  // target = patches * taps + bias
  void (*depthwise)(const glia_sweep_t *sweep, int64_t line, const float *taps, int64_t stride);
  // taps += patches * target
  void (*depthwise_taps)(const glia_sweep_t *sweep, int64_t line, float *taps, int64_t stride);
} glia_patch_kernels_t;

GLIA_ISA_DISPATCH(glia_patch_kernels_t, glia_patch_kernels)

#endif
