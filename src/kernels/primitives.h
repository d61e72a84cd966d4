// The SIMD primitives that a fused group is interpreted over. Each works on one tile: a dense run
// of `count` values of a lane type (float, double, int64_t, or uint8_t holding 0 or 1).
//
// Nothing is aligned, and a primitive touches exactly `count` values, since a tile may be a piece
// of a tensor. `out` may be the same tile as an input of the same type. A value's result does not
// depend on its place in the tile.
#ifndef GLIA_KERNELS_PRIMITIVES_H
#define GLIA_KERNELS_PRIMITIVES_H

#include "base/functions.h"
#include "base/util.h"

// Where a tile of rows * columns values lies in a tensor. Strides count elements.
typedef struct glia_tile_layout {
  int64_t rows, columns, row_stride, column_stride;
} glia_tile_layout_t;

// Arguments past the function's arity are not read.
typedef void glia_function_fn(void *out, const void *a, const void *b, const void *c,
                              int64_t count);
typedef void glia_load_fn(void *tile, const void *tensor, const glia_tile_layout_t *layout);
typedef void glia_store_fn(void *tensor, const void *tile, const glia_tile_layout_t *layout);
// Writes the one value that results from combining `count` >= 1 values.
typedef void glia_fold_fn(void *out, const void *tile, int64_t count);

typedef struct glia_primitives {
  // NULL where the function's row does not list the lane.
  glia_function_fn *function[GLIA_FN_COUNT][GLIA_LANE_COUNT];
  // [from][to], unary: converts as PyTorch does, and leaves the value in the lane type of `to`.
  glia_function_fn *cast[GLIA_LANE_COUNT][GLIA_DTYPE_COUNT];
  // Between a tensor of the type and a tile of its lane. Loading a bool makes any nonzero byte 1.
  glia_load_fn *load[GLIA_DTYPE_COUNT];
  glia_store_fn *store[GLIA_DTYPE_COUNT];
  // For ADD, MUL, MAX and MIN, on the lanes that each lists.
  glia_fold_fn *fold[GLIA_FN_COUNT][GLIA_LANE_COUNT];
} glia_primitives_t;

// The primitives of the ISA in use.
const glia_primitives_t *glia_primitives(void);

#endif
