// Multiplies in fixed point, and again in float32 wherever that has lost too much.
#include "kernels/simd/gemm_fixed.h"

#if GEMM_HAS_FIXED_POINT

// The first tile of a strip. Its rows and columns past the strip's are lines of zeros.
typedef struct tile {
  const glia_block_product_t *strip;
  vec_t sums[TILE_ROWS][TILE_VECTORS];  // in units
} tile_t;

GLIA_INLINE float of_row(const glia_block_product_t *strip, int64_t row, fixed_note_t note) {
  return strip->a[row * strip->a_row_stride + fixed_note_at(strip->depth, note)];
}

GLIA_INLINE vec_t of_columns(const glia_block_product_t *strip, int64_t vector, fixed_note_t note) {
  return vec_load(strip->b.data + fixed_note_at(strip->depth, note) * TILE_COLUMNS +
                  vector * VEC_LANES);
}

GLIA_INLINE float sum_rows(const glia_block_product_t *strip, fixed_note_t note) {
  float sum = 0;
  for (int i = 0; i < TILE_ROWS; i++) sum += of_row(strip, i, note);
  return sum;
}

GLIA_INLINE vec_t sum_columns(const glia_block_product_t *strip, fixed_note_t note) {
  vec_t sum = of_columns(strip, 0, note);
  for (int v = 1; v < TILE_VECTORS; v++) sum += of_columns(strip, v, note);
  return sum;
}

GLIA_INLINE void sum_pairs(tile_t *tile) {
  int64_t first = fixed_pairs_at(tile->strip->depth), a_stride = tile->strip->a_row_stride;
  const float *a = tile->strip->a + first, *b = tile->strip->b.data + first * TILE_COLUMNS;
  ivec_t sums[TILE_ROWS][TILE_VECTORS] = {{{0}}};
  for (int64_t left = first / 2; left > 0; left -= 4) {
#pragma GCC unroll 4
    for (int step = 0; step < 4; step++, a++, b += TILE_COLUMNS) {
      ivec_t row_of_b[TILE_VECTORS];
#pragma GCC unroll 4
      for (int64_t v = 0; v < TILE_VECTORS; v++) row_of_b[v] = (ivec_t)vec_load(b + v * VEC_LANES);
#pragma GCC unroll 6
      for (int i = 0; i < TILE_ROWS; i++) {
        ivec_t factor = (ivec_t)gemm_splat_bits(a + i * a_stride);
#pragma GCC unroll 2
        for (int v = 0; v < TILE_VECTORS; v += 2) {
          vec_add_integer_pairs(factor, &row_of_b[v], &sums[i][v]);
        }
      }
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) {
#pragma GCC unroll 4
    for (int v = 0; v < TILE_VECTORS; v++) {
      tile->sums[i][v] = __builtin_convertvector(sums[i][v], vec_t);
    }
  }
}

GLIA_INLINE bool is_accurate(const tile_t *tile) {
  vec_t columns[TILE_VECTORS];  // the largest sum of each
#pragma GCC unroll 6
  for (int i = 0; i < TILE_ROWS; i++) {
    vec_t row = {0};
#pragma GCC unroll 4
    for (int v = 0; v < TILE_VECTORS; v++) {
      vec_t size = vec_abs(tile->sums[i][v]);
      row = v ? vec_max(row, size) : size;
      columns[v] = i ? vec_max(columns[v], size) : size;
    }
    if (!vec_any(row >= of_row(tile->strip, i, FIXED_NEEDED_SUM))) return false;
  }
  ivec_t too_small = {0};
#pragma GCC unroll 4
  for (int v = 0; v < TILE_VECTORS; v++)
    too_small |= columns[v] < of_columns(tile->strip, v, FIXED_NEEDED_SUM);
  return !vec_any(too_small);
}

// Whether one factor of the first tile is all zeros, and the other finite.
static bool is_zero(const glia_block_product_t *strip) {
  float rows = sum_rows(strip, FIXED_UNIT),
        columns = vec_reduce_sum(sum_columns(strip, FIXED_UNIT));
  return (rows == 0 || columns == 0) && rows + columns < INFINITY;
}

// `whole` is a constant.
GLIA_INLINE void store(bool whole, const tile_t *tile) {
  const glia_block_product_t strip = *tile->strip;  // which no store to c can then alias
#pragma GCC unroll 6
  for (int64_t i = 0; i < TILE_ROWS; i++) {
    vec_t row_unit = vec_splat(of_row(&strip, i, FIXED_UNIT));
#pragma GCC unroll 4
    for (int64_t v = 0; v < TILE_VECTORS; v++) {
      int64_t j = v * VEC_LANES, count = whole ? VEC_LANES : strip.columns - j;
      if (!whole && (i >= strip.rows || count <= 0)) continue;
      vec_t sum = {0};
      if (strip.initial) {
        sum = vec_load_up_to(GLIA_F32, strip.initial, i * strip.initial_stride + j, count);
      }
      sum = vec_fma(tile->sums[i][v] * of_columns(&strip, v, FIXED_UNIT), row_unit, sum);
      vec_store_up_to(GLIA_F32, strip.c, i * strip.c_stride + j, sum, count);
    }
  }
}

// Computes the first tile of `strip`, unless that would be inaccurate.
GLIA_INLINE bool try_tile(const glia_block_product_t *strip) {
  for (int64_t i = 0; i < strip->rows; i++) {
    for (int64_t j = 0; j < TILE_COLUMNS; j += GLIA_LINE_FLOATS) {
      __builtin_prefetch(strip->c + i * strip->c_stride + j, 1, 3);
    }
  }
  tile_t tile;
  tile.strip = strip;
  sum_pairs(&tile);
  if (!is_accurate(&tile) && !is_zero(strip)) return false;
  if (strip->rows == TILE_ROWS && strip->columns >= TILE_COLUMNS) {
    store(true, &tile);
  } else {
    store(false, &tile);
  }
  return true;
}

// A strip whose tiles mostly fail goes on in float32 alone.
static void multiply_strip(glia_block_product_t strip) {
  float uneven_rows = sum_rows(&strip, FIXED_IS_UNEVEN),
        rows_with_gaps = sum_rows(&strip, FIXED_HAS_GAPS);
  for (int balance = 1; strip.columns > 0; strip.columns -= TILE_COLUMNS) {
    for (int i = 0; i < strip.ahead_count; i++) gemm_prefetch_some(&strip.ahead[i]);
    vec_t risks = uneven_rows * sum_columns(&strip, FIXED_HAS_GAPS) +
                  rows_with_gaps * sum_columns(&strip, FIXED_IS_UNEVEN);
    if (!vec_any(risks > 0) && try_tile(&strip)) {
      balance++;
    } else {
      glia_block_product_t floats = strip;
      if (--balance >= 0) floats.columns = glia_min(strip.columns, TILE_COLUMNS);
      gemm_multiply(&floats);
      if (balance < 0) return;
    }
    strip.b.data += strip.b.panel_stride;
    strip.c += TILE_COLUMNS;
    if (strip.initial) strip.initial += TILE_COLUMNS;
  }
}

void gemm_multiply_fixed(const glia_block_product_t *product) {
  for (int64_t row = 0; row < product->rows; row += TILE_ROWS) {
    glia_block_product_t strip = *product;
    strip.rows = glia_min(product->rows - row, TILE_ROWS);
    strip.a += row * strip.a_row_stride;
    strip.c += row * strip.c_stride;
    if (strip.initial) strip.initial += row * strip.initial_stride;
    multiply_strip(strip);
  }
}

#endif
