// Products of a few rows with a large b, as in decoding. Memory sets their speed, so b is read
// once, in several long streams, and widened in registers.
#include "kernels/simd/gemm.h"

enum { COMBINED_ROWS = 8, DOT_ROWS = 3, DOT_COLUMNS = 4 };

// Adds multiples of `count` rows of b, from `step` on, to one vector of every row of the sums.
GLIA_INLINE void combine_vector(glia_dtype_t dtype, int count, const glia_thin_product_t *product,
                                int64_t step, int64_t column, int64_t lanes) {
  vec_t b[COMBINED_ROWS];
#pragma GCC unroll 8
  for (int p = 0; p < count; p++) {
    int64_t index = (step + p) * product->b.row_stride + column;
    b[p] = vec_load_up_to(dtype, product->b.data, index, lanes);
  }
  for (int64_t i = 0; i < product->rows; i++) {
    const float *a = product->a + i * product->a_stride + step;
    float *sums = product->sums + i * product->sums_stride + column;
    vec_t sum = vec_splat(a[0]) * b[0];
#pragma GCC unroll 8
    for (int p = 1; p < count; p++) sum = vec_fma(vec_splat(a[p]), b[p], sum);
    vec_store(sums, vec_load(sums) + sum);
  }
}

// The rows of b are contiguous.
GLIA_INLINE void combine_rows(glia_dtype_t dtype, glia_thin_product_t product) {
  int64_t whole = product.columns / VEC_LANES * VEC_LANES;
  for (int64_t step = 0; step < product.depth; step += COMBINED_ROWS) {
    int64_t count = glia_min(product.depth - step, COMBINED_ROWS);
    int64_t done = count == COMBINED_ROWS ? whole : 0;
    for (int64_t column = 0; column < done; column += VEC_LANES) {
      combine_vector(dtype, COMBINED_ROWS, &product, step, column, VEC_LANES);
    }
    for (int64_t column = done; column < product.columns; column += VEC_LANES) {
      for (int64_t p = step; p < step + count; p++) {
        combine_vector(dtype, 1, &product, p, column, product.columns - column);
      }
    }
  }
}

GLIA_INLINE void dot_step(glia_dtype_t dtype, int rows, const glia_thin_product_t *product,
                          const int64_t starts[DOT_COLUMNS], int64_t step, int64_t lanes,
                          vec_t sums[DOT_ROWS][DOT_COLUMNS]) {
  vec_t a[DOT_ROWS];
#pragma GCC unroll 3
  for (int i = 0; i < rows; i++) {
    a[i] = vec_load_up_to(GLIA_F32, product->a, i * product->a_stride + step, lanes);
  }
#pragma GCC unroll 4
  for (int j = 0; j < DOT_COLUMNS; j++) {
    vec_t b = vec_load_up_to(dtype, product->b.data, starts[j] + step, lanes);
#pragma GCC unroll 3
    for (int i = 0; i < rows; i++) sums[i][j] = vec_fma(a[i], b, sums[i][j]);
  }
}

// The first `rows` rows of a against the columns of b from `column` on.
GLIA_INLINE void dot_tile(glia_dtype_t dtype, int rows, const glia_thin_product_t *product,
                          int64_t column) {
  int64_t starts[DOT_COLUMNS];  // past the edge, the last column is read again
#pragma GCC unroll 4
  for (int j = 0; j < DOT_COLUMNS; j++) {
    starts[j] = glia_min(column + j, product->columns - 1) * product->b.column_stride;
  }
  vec_t sums[DOT_ROWS][DOT_COLUMNS] = {0};
  int64_t step = 0;
  for (; step + VEC_LANES <= product->depth; step += VEC_LANES) {
    dot_step(dtype, rows, product, starts, step, VEC_LANES, sums);
  }
  if (step < product->depth) {
    dot_step(dtype, rows, product, starts, step, product->depth - step, sums);
  }
#pragma GCC unroll 3
  for (int i = 0; i < rows; i++) {
    float *row = product->sums + i * product->sums_stride + column;
#pragma GCC unroll 4
    for (int j = 0; j < DOT_COLUMNS; j++) row[j] += vec_reduce_sum(sums[i][j]);
  }
}

// The columns of b are contiguous.
GLIA_INLINE void dot_columns(glia_dtype_t dtype, glia_thin_product_t product) {
  for (int64_t column = 0; column < product.columns; column += DOT_COLUMNS) {
    for (int64_t row = 0; row < product.rows; row += DOT_ROWS) {
      glia_thin_product_t part = product;
      part.a += row * product.a_stride;
      part.sums += row * product.sums_stride;
      switch (product.rows - row) {
        case 1: dot_tile(dtype, 1, &part, column); break;
        case 2: dot_tile(dtype, 2, &part, column); break;
        default: dot_tile(dtype, DOT_ROWS, &part, column); break;
      }
    }
  }
}

void gemm_multiply_thin(const glia_thin_product_t *product) {
  if (product->b.column_stride == 1) {
    GEMM_FOR_DTYPE(product->b.dtype, combine_rows, *product);
  } else {
    GEMM_FOR_DTYPE(product->b.dtype, dot_columns, *product);
  }
}
