// The copies around the tile: from any float type and strides into float32 panels and strips, and
// from float32 sums back out.
#include "kernels/simd/gemm.h"

// LANES(f, n) lists f(0, n), f(1, n), ... for every lane.
#define FOUR_LANES(f, n, i) f((i), n), f((i) + 1, n), f((i) + 2, n), f((i) + 3, n)
#if GLIA_VECTOR_BYTES == 16
#define LANES(f, n) FOUR_LANES(f, n, 0)
#elif GLIA_VECTOR_BYTES == 32
#define LANES(f, n) FOUR_LANES(f, n, 0), FOUR_LANES(f, n, 4)
#else
#define LANES(f, n) \
  FOUR_LANES(f, n, 0), FOUR_LANES(f, n, 4), FOUR_LANES(f, n, 8), FOUR_LANES(f, n, 12)
#endif

// Lane i gets lane f(i, n) of the concatenation of a and b.
#ifdef __clang__
#define SHUFFLE(a, b, f, n) __builtin_shufflevector(a, b, LANES(f, n))
#else
#define SHUFFLE(a, b, f, n) __builtin_shuffle(a, b, (ivec_t){LANES(f, n)})
#endif

// Within each group of four lanes, a's and b's by turns, from lane `first` on.
#define ALTERNATE(i, first) ((i) / 4 * 4 + (first) + (i) % 4 / 2 + (i) % 2 * VEC_LANES)
// The even or the odd groups of `size` lanes, a's and b's by turns.
#define EVEN_GROUPS(i, size) ((i) / (size) % 2 ? (i) + VEC_LANES - (size) : (i))
#define ODD_GROUPS(i, size) ((EVEN_GROUPS(i, size) + (size)) % (2 * VEC_LANES))

GLIA_INLINE void interleave(vec_t *a, vec_t *b) {
  vec_t low = SHUFFLE(*a, *b, ALTERNATE, 0);
  *b = SHUFFLE(*a, *b, ALTERNATE, 2);
  *a = low;
}

// Swaps the odd groups of 4 or 8 lanes of *a with the even ones of *b.
GLIA_INLINE void swap_groups(vec_t *a, vec_t *b, int size) {
  vec_t even = size == 4 ? SHUFFLE(*a, *b, EVEN_GROUPS, 4) : SHUFFLE(*a, *b, EVEN_GROUPS, 8);
  *b = size == 4 ? SHUFFLE(*a, *b, ODD_GROUPS, 4) : SHUFFLE(*a, *b, ODD_GROUPS, 8);
  *a = even;
}

// Transposes the 4 x 4 squares, which takes only the cheap shuffles, and then moves them whole.
GLIA_INLINE void transpose(vec_t rows[VEC_LANES]) {
#pragma GCC unroll 4
  for (int i = 0; i < VEC_LANES; i += 4) {
    interleave(&rows[i], &rows[i + 2]);
    interleave(&rows[i + 1], &rows[i + 3]);
    interleave(&rows[i], &rows[i + 1]);
    interleave(&rows[i + 2], &rows[i + 3]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES; i++) {
    if (VEC_LANES > 4 && !(i & 4)) swap_groups(&rows[i], &rows[(i + 4) % VEC_LANES], 4);
  }
#pragma GCC unroll 8
  for (int i = 0; i < VEC_LANES - 8; i++) swap_groups(&rows[i], &rows[i + 8], 8);
}

static float *place(glia_panels_t panels, int64_t row, int64_t column) {
  return panels.data + row * panels.row_stride + column / TILE_COLUMNS * panels.panel_stride +
         column % TILE_COLUMNS;
}

// Up to a vector of a row of `matrix`, whatever its strides. The other lanes are zero.
static vec_t gather(const glia_matrix_t *matrix, int64_t row, int64_t column, int64_t count) {
  float lanes[VEC_LANES] = {0};
  for (int64_t lane = 0; lane < glia_min(count, VEC_LANES); lane++) {
    int64_t index = row * matrix->row_stride + (column + lane) * matrix->column_stride;
    if (matrix->dtype == GLIA_F32) {
      lanes[lane] = ((const float *)matrix->data)[index];
    } else {
      uint16_t bits = ((const uint16_t *)matrix->data)[index];
      lanes[lane] = matrix->dtype == GLIA_BF16 ? glia_bf16_to_f32(bits) : glia_f16_to_f32(bits);
    }
  }
  return vec_load(lanes);
}

// What a lane gets from a source: one element, widened, or a pair from one line or from two.
typedef enum lane { ONE_ELEMENT, PAIR_IN_LINE, PAIR_OF_LINES } lane_t;

// A source as its rows or its columns, whichever are contiguous. Both of the numbers that say where
// to read count lanes. Each packer gets a constant `dtype` and `lane`.
typedef struct lines {
  glia_dtype_t dtype;
  lane_t lane;
  const void *data;
  int64_t stride;
} lines_t;

GLIA_INLINE int64_t index_of(lines_t lines, int64_t line, int64_t at) {
  return line * (lines.lane == PAIR_OF_LINES ? 2 : 1) * lines.stride +
         at * (lines.lane == PAIR_IN_LINE ? 2 : 1);
}

// Lanes past `count` are zero.
GLIA_INLINE vec_t load_up_to(lines_t lines, int64_t line, int64_t at, int64_t count) {
  int64_t index = index_of(lines, line, at);
  if (lines.lane == PAIR_IN_LINE) {
    const uint16_t *pairs = (const uint16_t *)lines.data + index;  // perhaps not aligned as floats
    vec_t v = {0};
    if (count >= VEC_LANES) {
      memcpy(&v, pairs, sizeof v);
    } else {
      vec_copy_few(&v, pairs, count, sizeof(float));
    }
    return v;
  }
  vec_t first = vec_load_up_to(lines.dtype, lines.data, index, count);
  if (lines.lane == ONE_ELEMENT) return first;
  vec_t second = vec_load_up_to(lines.dtype, lines.data, index + lines.stride, count);
  return (vec_t)((uvec_t)first >> 16 | (uvec_t)second);
}

GLIA_INLINE vec_t load(lines_t lines, int64_t line, int64_t at) {
  return load_up_to(lines, line, at, VEC_LANES);
}

GLIA_INLINE void prefetch(lines_t lines, int64_t line, int64_t at) {
  int64_t size = glia_dtype_size(lines.dtype);
  const char *first = (const char *)lines.data + index_of(lines, line, at) * size;
  __builtin_prefetch(first, 0, 2);
  if (lines.lane == PAIR_OF_LINES) __builtin_prefetch(first + lines.stride * size, 0, 2);
}

GLIA_INLINE void pack_rows(glia_dtype_t dtype, lane_t lane, glia_panels_t target,
                           glia_matrix_t source, int64_t rows, int64_t columns) {
  // Several rows at a time give each panel a run of lines to write, which the CPU can prefetch.
  enum { BAND = 8 };

  const lines_t lines = {dtype, lane, source.data, source.row_stride};
  for (int64_t first = 0; first < rows; first += BAND) {
    int64_t end = glia_min(first + BAND, rows), column = 0;
    float *panel = target.data;
    for (; column + TILE_COLUMNS <= columns; column += TILE_COLUMNS, panel += target.panel_stride) {
      for (int64_t row = first; row < end; row++) {
        prefetch(lines, row + BAND, column);
#pragma GCC unroll 4
        for (int64_t j = 0; j < TILE_COLUMNS; j += VEC_LANES) {
          vec_store(panel + row * target.row_stride + j, load(lines, row, column + j));
        }
      }
    }
    for (int64_t j = 0; column + j < columns; j += VEC_LANES) {
      for (int64_t row = first; row < end; row++) {
        vec_store(panel + row * target.row_stride + j,
                  load_up_to(lines, row, column + j, columns - column - j));
      }
    }
  }
}

// A square at the edge, of which only `rows` x `columns` exist.
static void pack_ragged_square(float *target, int64_t stride, lines_t lines, int64_t rows,
                               int64_t columns) {
  vec_t square[VEC_LANES] = {0};
  for (int64_t j = 0; j < glia_min(columns, VEC_LANES); j++) {
    square[j] = load_up_to(lines, j, 0, rows);
  }
  transpose(square);
  for (int64_t i = 0; i < glia_min(rows, VEC_LANES); i++) vec_store(target + i * stride, square[i]);
}

GLIA_INLINE void pack_columns(glia_dtype_t dtype, lane_t lane, glia_panels_t target,
                              glia_matrix_t source, int64_t rows, int64_t columns) {
  const lines_t lines = {dtype, lane, source.data, source.column_stride};
  for (int64_t column = 0; column < columns; column += VEC_LANES) {
    float *to = place(target, 0, column);
    int64_t row = 0, whole_rows = column + VEC_LANES <= columns ? rows : 0;
    for (; row + VEC_LANES <= whole_rows; row += VEC_LANES) {
      vec_t square[VEC_LANES];
      // Each line of the next columns, once in the course of the squares that it spans.
      enum { PER_SQUARE = VEC_LANES * VEC_LANES / GLIA_LINE_FLOATS };
      int64_t next = column + VEC_LANES + row % GLIA_LINE_FLOATS / VEC_LANES * PER_SQUARE;
      for (int64_t j = next; j < next + PER_SQUARE; j++) prefetch(lines, j, row);
#pragma GCC unroll 16
      for (int j = 0; j < VEC_LANES; j++) square[j] = load(lines, column + j, row);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < VEC_LANES; i++) vec_store(to + (row + i) * target.row_stride, square[i]);
    }
    for (; row < rows; row += VEC_LANES) {
      lines_t edge = lines;
      edge.data = (const char *)lines.data + index_of(lines, column, row) * glia_dtype_size(dtype);
      pack_ragged_square(to + row * target.row_stride, target.row_stride, edge, rows - row,
                         columns - column);
    }
  }
}

void gemm_pack(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t columns) {
  if (source.column_stride == 1) {
    GEMM_FOR_DTYPE(source.dtype, pack_rows, ONE_ELEMENT, target, source, rows, columns);
  } else if (source.row_stride == 1) {
    GEMM_FOR_DTYPE(source.dtype, pack_columns, ONE_ELEMENT, target, source, rows, columns);
  } else {
    for (int64_t row = 0; row < rows; row++) {
      for (int64_t column = 0; column < columns; column += VEC_LANES) {
        vec_store(place(target, row, column), gather(&source, row, column, columns - column));
      }
    }
  }
}

// Stores are whole vectors, and what they put past a strip's six rows is overwritten by the next
// step of the depth, or lands in the strip's padding.
GLIA_INLINE void pack_strips(glia_dtype_t dtype, lane_t lane, float *target, glia_matrix_t source,
                             int64_t rows, int64_t depth) {
  enum { STEPS = 4 };  // of the depth at a time, whose lines stay in cache even if they share a set
  const lines_t lines = {dtype, lane, source.data, source.column_stride};
  int64_t stride = glia_strip_stride(TILE_ROWS, depth);
  for (int64_t first = 0; first < depth; first += STEPS) {
    int64_t steps = glia_min(depth - first, STEPS);
    float *to = target + first * TILE_ROWS;
    for (int64_t row = 0; row < rows; row += glia_strip_rows(TILE_ROWS, rows - row), to += stride) {
      int64_t left = rows - row;
      if (steps == STEPS && left >= glia_round_up(TILE_ROWS, VEC_LANES)) {
#pragma GCC unroll 4
        for (int64_t step = 0; step < STEPS; step++) {
          for (int64_t i = 0; i < TILE_ROWS; i += VEC_LANES) {
            vec_store(to + step * TILE_ROWS + i, load(lines, first + step, row + i));
          }
        }
        continue;
      }
      for (int64_t step = 0; step < steps; step++) {
        for (int64_t i = 0; i < glia_min(left, TILE_ROWS); i += VEC_LANES) {
          vec_t v = load_up_to(lines, first + step, row + i, left - i);
          vec_store(to + step * TILE_ROWS + i, v);
        }
      }
    }
  }
}

void gemm_pack_strips(float *target, glia_matrix_t source, int64_t rows, int64_t depth) {
  GEMM_FOR_DTYPE(source.dtype, pack_strips, ONE_ELEMENT, target, source, rows, depth);
}

#if GEMM_HAS_PAIRS
void gemm_pack_a_pairs(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t depth) {
  pack_rows(GLIA_BF16, PAIR_IN_LINE, target, source, rows, depth / 2);
}

void gemm_pack_b_pairs(glia_panels_t target, glia_matrix_t source, int64_t depth, int64_t columns) {
  if (source.column_stride == 1) {
    pack_rows(GLIA_BF16, PAIR_OF_LINES, target, source, depth / 2, columns);
  } else {
    pack_columns(GLIA_BF16, PAIR_IN_LINE, target, source, depth / 2, columns);
  }
}

void gemm_pack_strip_pairs(float *target, glia_matrix_t source, int64_t rows, int64_t depth) {
  pack_strips(GLIA_BF16, PAIR_OF_LINES, target, source, rows, depth / 2);
}
#endif

GLIA_INLINE void store(glia_dtype_t dtype, glia_matrix_t target, const float *sums,
                       int64_t sums_stride, glia_matrix_t bias, int64_t rows, int64_t columns) {
  bool constant = bias.data && bias.column_stride == 0, varies = bias.data && !constant;
  for (int64_t row = 0; row < rows; row++) {
    const float *sum = sums + row * sums_stride;
    int64_t to = row * target.row_stride, column = 0;
    vec_t addend = vec_splat(constant ? gather(&bias, row, 0, 1)[0] : 0);
    for (; !varies && column + VEC_LANES <= columns; column += VEC_LANES) {
      vec_store_as(dtype, target.data, to + column, vec_load(sum + column) + addend);
    }
    for (; varies && bias.column_stride == 1 && column + VEC_LANES <= columns;
         column += VEC_LANES) {
      addend = vec_load_as(bias.dtype, bias.data, row * bias.row_stride + column);
      vec_store_as(dtype, target.data, to + column, vec_load(sum + column) + addend);
    }
    for (; column < columns; column += VEC_LANES) {
      if (varies) addend = gather(&bias, row, column, columns - column);
      vec_store_up_to(dtype, target.data, to + column, vec_load(sum + column) + addend,
                      columns - column);
    }
  }
}

void gemm_store(glia_matrix_t target, const float *sums, int64_t sums_stride, glia_matrix_t bias,
                int64_t rows, int64_t columns) {
  GEMM_FOR_DTYPE(target.dtype, store, target, sums, sums_stride, bias, rows, columns);
}
