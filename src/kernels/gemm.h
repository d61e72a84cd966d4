// The pieces that matmul and attention are built from: a product of blocks that are in cache, and
// the copies that bring blocks there and back. The simd/gemm_ files define them once per ISA.
//
// The product runs in *tiles* of a few rows and columns, whose sums stay in registers. Elements of
// a are broadcast one at a time, so a may have any strides and often needs no copy. Rows of b are
// loaded as vectors, so b is *packed*, in panels as wide as a tile.
//
// Each ISA has a table of tiles. The first multiplies float32, and takes any operands by widening
// them. The others are faster for some operands, which they pack in forms of their own.
#ifndef GLIA_KERNELS_GEMM_H
#define GLIA_KERNELS_GEMM_H

#include "base/isa.h"
#include "kernels/operand.h"

enum { GLIA_LINE_FLOATS = GLIA_CACHE_LINE / sizeof(float) };

// A matrix of floats of any type, with any strides.
typedef struct glia_matrix {
  void *data;
  glia_dtype_t dtype;
  int64_t row_stride, column_stride;
} glia_matrix_t;

// The part of `matrix` that starts at (row, column). An absent matrix stays absent.
static inline glia_matrix_t glia_matrix_at(glia_matrix_t matrix, int64_t row, int64_t column) {
  if (matrix.data) {
    int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
    matrix.data = (char *)matrix.data + offset * glia_dtype_size(matrix.dtype);
  }
  return matrix;
}

static inline glia_matrix_t glia_matrix_transposed(glia_matrix_t matrix) {
  return (glia_matrix_t){matrix.data, matrix.dtype, matrix.column_stride, matrix.row_stride};
}

static inline glia_matrix_t glia_matrix_of_floats(float *data, int64_t row_stride) {
  return (glia_matrix_t){data, GLIA_F32, row_stride, 1};
}

// The stride of a scratch matrix: an odd number of cache lines, so that rows spread over all sets.
static inline int64_t glia_scratch_stride(int64_t columns) {
  return (glia_ceil_div(columns, GLIA_LINE_FLOATS) | 1) * GLIA_LINE_FLOATS;
}

// Element (r, c) is at data[r * row_stride + c / panel * panel_stride + c % panel]. With a
// panel_stride of `panel` that is a plain matrix. Each row can be read up to a whole vector.
typedef struct glia_panels {
  float *data;
  int64_t row_stride, panel_stride;
} glia_panels_t;

// Memory that will be needed soon: `runs` runs of bytes, `stride` apart. It is fetched a few lines
// before each tile, so that its latency hides behind the arithmetic.
typedef struct glia_prefetch {
  const char *run;
  int64_t runs, run_bytes, stride;
  int64_t offset;  // of the next line in the current run
  int64_t lines_per_tile;
} glia_prefetch_t;

// Plans to fetch `rows` x `columns` of `matrix` in the course of `tiles` tiles.
static inline glia_prefetch_t glia_prefetch_plan(glia_matrix_t matrix, int64_t rows,
                                                 int64_t columns, int64_t tiles) {
  enum { MOST_LINES_PER_TILE = 32 };  // more would stall the tile for want of miss buffers
  enum { SHORT_RUN_BYTES = 128 };
  bool by_rows = matrix.column_stride == 1;
  if (!by_rows && matrix.row_stride != 1) return (glia_prefetch_t){0};
  int64_t size = glia_dtype_size(matrix.dtype);
  glia_prefetch_t plan = {.run = matrix.data,
                          .runs = by_rows ? rows : columns,
                          .run_bytes = (by_rows ? columns : rows) * size,
                          .stride = (by_rows ? matrix.row_stride : matrix.column_stride) * size};
  // Short runs that follow one another are one stream, which the CPU fetches ahead by itself.
  if (plan.stride <= plan.run_bytes && plan.run_bytes <= SHORT_RUN_BYTES)
    return (glia_prefetch_t){0};
  // A run that starts inside a line may end in one more.
  if (((uintptr_t)plan.run | (uintptr_t)plan.stride) % GLIA_CACHE_LINE) {
    plan.run_bytes += GLIA_CACHE_LINE - size;
  }
  int64_t lines = plan.runs * glia_ceil_div(plan.run_bytes, GLIA_CACHE_LINE);
  plan.lines_per_tile = glia_min(glia_ceil_div(lines, tiles), MOST_LINES_PER_TILE);
  return plan;
}

// c = a @ b + initial. Only the `rows` x `columns` elements of c are touched. Strides count floats,
// whatever a tile packs into them.
typedef struct glia_block_product {
  int64_t rows, columns, depth;
  const float *a;
  int64_t a_row_stride, a_depth_stride;
  glia_panels_t b;
  float *c;
  int64_t c_stride;
  const float *initial;  // optional; may be c
  int64_t initial_stride;
  glia_prefetch_t *ahead;  // each advances with every tile
  int ahead_count;
} glia_block_product_t;

// The rows of the next strip of tiles, when `left` remain. A short tile has too few sums to
// keep the multipliers busy, so the last strips share the shortfall evenly.
static inline int64_t glia_strip_rows(int64_t tile_rows, int64_t left) {
  if (left <= tile_rows) return left;
  int64_t strips = glia_ceil_div(left, tile_rows);
  return tile_rows - (left <= (tile_rows - 1) * strips) - (left <= (tile_rows - 2) * strips);
}

// The floats from one packed strip to the next.
static inline int64_t glia_strip_stride(int64_t tile_rows, int64_t packed_depth) {
  return glia_round_up(packed_depth * tile_rows, GLIA_LINE_FLOATS) + GLIA_LINE_FLOATS;
}

// sums += a @ b for a few rows of a, reading b once, where it lies.
typedef struct glia_thin_product {
  int64_t rows, columns, depth;
  const float *a;
  int64_t a_stride;
  glia_matrix_t b;  // one of its strides is 1
  float *sums;      // each row has room for a whole number of vectors
  int64_t sums_stride;
} glia_thin_product_t;

// Copies `rows` x `columns` of `source` into `target`, and fills each row's last vector with zeros.
typedef void glia_pack_fn(glia_panels_t target, glia_matrix_t source, int64_t rows,
                          int64_t columns);

// One row of an ISA's table of tiles.
typedef struct glia_gemm_tile {
  bool (*runs_here)(void);  // NULL: wherever its ISA does
  // The type that both factors must have, along with a stride of 1. GLIA_F32 stands for any floats.
  glia_dtype_t input;
  int64_t rows, columns;
  int64_t depth_step;  // divides every depth that it is given
  double cost;         // of a multiply-add, where the float32 tile's is 1
  // It trades accuracy for speed, the more the deeper a block is. Packing scales each row of a and
  // column of b as a whole, and there are no strips.
  bool is_fixed_point;

  // The floats that a row of a, or a column of b, takes when it is packed.
  int64_t (*packed_depth)(int64_t depth);
  glia_pack_fn *pack_a, *pack_b;
  // Copies `source`, whose row_stride is 1, into strips of [packed depth][rows].
  void (*pack_strips)(float *target, glia_matrix_t source, int64_t rows, int64_t depth);
  void (*multiply)(const glia_block_product_t *product);
} glia_gemm_tile_t;

typedef struct glia_gemm_kernels {
  int64_t lanes;         // floats in a vector
  int64_t group_floats;  // of b, which stay in the second-level cache beside a and c

  const glia_gemm_tile_t *tiles;
  int tile_count;

  // For kernels that use only the float32 tile: its columns, and its `pack_b`.
  int64_t panel;
  glia_pack_fn *pack;

  void (*multiply_thin)(const glia_thin_product_t *product);
  // target = sums + bias, rounded to target's type. Its column_stride is 1. `bias` is optional.
  void (*store)(glia_matrix_t target, const float *sums, int64_t sums_stride, glia_matrix_t bias,
                int64_t rows, int64_t columns);
} glia_gemm_kernels_t;

GLIA_ISA_DISPATCH(glia_gemm_kernels_t, glia_gemm_kernels)

#endif
