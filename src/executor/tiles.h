// The interpreter for bodies (graph/expression.h). A body runs one tile at a time: a few hundred
// positions, over which each node is one call of a SIMD primitive between registers in the L1
// cache.
//
// A tile is a rectangle of the last two dimensions. Where it is contiguous in a view of a lane
// type, primitives read and write that view directly. Uniform nodes are computed once, before any
// tile, and a broadcast view is loaded again only when the tile has moved along it.
#ifndef GLIA_EXECUTOR_TILES_H
#define GLIA_EXECUTOR_TILES_H

#include "executor/task.h"
#include "kernels/primitives.h"

// A view, given at least two dimensions.
typedef struct glia_tile_view {
  int64_t stride[GLIA_MAX_DIMS];
  int64_t element_bytes;
} glia_tile_view_t;

typedef struct glia_tiles {
  int ndim;
  int64_t shape[GLIA_MAX_DIMS];
  int64_t rows, columns;          // of a full tile
  bool transposed;                // some view runs across the rows, so tiles are nearer to squares
  int64_t scratch_bytes;          // per worker
  int64_t spare, register_bytes;  // a reduction's own registers start at `spare`
  glia_tile_view_t *views;
  int uniform_count, op_count;  // the uniform operations come first
  struct glia_tile_op *ops;
  uint32_t streams;  // the set of views that are prefetched (lookahead.h)
  struct glia_tile_line *lines;
} glia_tiles_t;

enum { GLIA_REDUCTION_REGISTERS = 4 };

// Translates an instruction's body for the ISA in use. NULL for lack of memory.
glia_tiles_t *glia_tiles_build(glia_arena_t *arena, const glia_instruction_t *instruction);

// One worker's progress through a body.
typedef struct glia_tile_state {
  const glia_job_t *job;
  char *registers;
  char *data[GLIA_MAX_MAP_VIEWS];       // where each view starts
  void *values[GLIA_MAX_NODES];         // each node's tile, after a tile has run
  int64_t rows, columns;                // of that tile
  const char *loaded[GLIA_MAX_NODES];   // and where its broadcast loads read
  uintptr_t ahead[GLIA_MAX_MAP_VIEWS];  // where the next tile starts, in the streams
} glia_tile_state_t;

// Computes the uniform nodes.
void glia_tiles_begin(glia_tile_state_t *state, const glia_job_t *job, int worker);

// Runs the tile whose first position is `position`. A REDUCE is left to the caller.
void glia_tiles_run(glia_tile_state_t *state, const int64_t *position, int64_t rows,
                    int64_t columns);

// Sets `count` values of a lane type.
void glia_tiles_fill(void *tile, glia_dtype_t lane, glia_number_t value, int64_t count);

// The offset of a position in a view, in elements.
static inline int64_t glia_tiles_offset(const glia_tiles_t *tiles, int view,
                                        const int64_t *position) {
  uint64_t offset = 0;  // positions may wrap around
  for (int d = 0; d < tiles->ndim; d++) {
    offset += (uint64_t)position[d] * (uint64_t)tiles->views[view].stride[d];
  }
  return (int64_t)offset;
}

#endif
