// How one matrix product is cut into tasks: which method, which way round, and in what blocks.
// A plan depends on shapes, strides, types, the ISA and the number of workers, and on nothing else.
#ifndef GLIA_KERNELS_MATMUL_PLAN_H
#define GLIA_KERNELS_MATMUL_PLAN_H

#include "kernels/gemm.h"
#include "kernels/matmul.h"

enum { GLIA_MATMUL_MANY_WORKERS = 8 };

// How the tiles get at a.
typedef enum glia_matmul_access {
  GLIA_MATMUL_IN_PLACE,
  GLIA_MATMUL_ROWS,    // widened or gathered into rows
  GLIA_MATMUL_STRIPS,  // packed into strips, since its columns are what is contiguous
} glia_matmul_access_t;

// A dimension cut into `parts` parts of `size`; the last may be shorter.
typedef struct glia_matmul_cut {
  int64_t size, parts;
} glia_matmul_cut_t;

typedef struct glia_matmul_plan {
  // The product as it is computed. If `flipped`, that is c^T = b^T @ a^T, and what follows speaks
  // of that product. Flipping chooses which operand is packed.
  bool flipped;
  int64_t m, n, k;
  glia_matrix_t a, b;  // of batch 0
  int64_t a_batch_stride, b_batch_stride;

  bool thin;  // so few rows that b is streamed and never packed
  // What its depth_step leaves of the depth is a block of its own, for the float32 tile.
  const glia_gemm_tile_t *tile;
  glia_matmul_access_t access;
  bool staged;  // sums gather in scratch memory, because tiles cannot write them to c

  // A task is one part of each. With several parts of the depth, tasks leave partial sums.
  glia_matmul_cut_t batches, rows, columns, depth;
  bool shared;          // the workers run each task together
  int64_t block_depth;  // of the blocks in which a task walks its depth
  int64_t chunk_rows;   // of a, made ready and then finished at one time

  int64_t group_panels;  // of b, that a chunk meets at one time

  // Each worker's scratch memory, in floats.
  int64_t b_floats, a_floats, sums_floats, turned_floats;
} glia_matmul_plan_t;

glia_matmul_plan_t glia_matmul_plan(const glia_matmul_t *product, int workers);

// At least glia_matmul_workspace for one thread, of any product that may not trade accuracy. It is
// a multiple of a cache line.
int64_t glia_matmul_most_solo_workspace(void);

static inline int64_t glia_matmul_worker_floats(const glia_matmul_plan_t *plan) {
  return plan->b_floats + plan->a_floats + plan->sums_floats + plan->turned_floats;
}

#endif
