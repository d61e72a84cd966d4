// The tile: the innermost loop of every matrix product. One body, specialised for each number of
// rows and of vectors, so that a ragged edge runs as fast as its size allows.
#include "kernels/simd/gemm.h"

// Where one tile works. `product` gives the strides.
typedef struct tile {
  const glia_block_product_t *product;
  const float *a, *b;
  float *c;
  const float *initial;
} tile_t;

GLIA_INLINE vec_t multiply_add(__attribute__((unused)) bool pairs, vec_t a, vec_t b, vec_t sum) {
#if GEMM_HAS_PAIRS
  if (pairs) return vec_fma_pairs((uvec_t)a, (uvec_t)b, sum);
#endif
  return vec_fma(a, b, sum);
}

GLIA_INLINE void accumulate(bool pairs, int rows, int vectors, const tile_t *tile,
                            vec_t sums[TILE_ROWS][TILE_VECTORS]) {
  const float *a = tile->a, *b = tile->b;
  int64_t a_row = tile->product->a_row_stride, a_step = tile->product->a_depth_stride;
  int64_t b_step = tile->product->b.row_stride;
#pragma GCC unroll 4
  for (int64_t left = tile->product->depth; left > 0; left--, a += a_step, b += b_step) {
    vec_t row_of_b[TILE_VECTORS];
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++) row_of_b[v] = vec_load(b + v * VEC_LANES);
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      vec_t factor = pairs ? gemm_splat_bits(a + i * a_row) : vec_splat(a[i * a_row]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; v++) {
        sums[i][v] = multiply_add(pairs, factor, row_of_b[v], sums[i][v]);
      }
    }
  }
}

// Hides from the compiler how `pointer` came about. It then steps from row to row, where it would
// have kept the address of every row on the stack.
#define FORGET(pointer) __asm__("" : "+r"(pointer))

GLIA_INLINE void run_tile(bool pairs, int rows, int vectors, const tile_t *tile) {
  vec_t sums[TILE_ROWS][TILE_VECTORS];
  float *c = tile->c;
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    if (i > 0) c += tile->product->c_stride;
    FORGET(c);
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++) {
      sums[i][v] = (vec_t){0};
      if (v * VEC_LANES % GLIA_LINE_FLOATS == 0) __builtin_prefetch(c + v * VEC_LANES, 1, 3);
    }
  }
  accumulate(pairs, rows, vectors, tile, sums);
  if (tile->initial) {
    const float *initial = tile->initial;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
      if (i > 0) initial += tile->product->initial_stride;
      FORGET(initial);
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; v++) sums[i][v] += vec_load(initial + v * VEC_LANES);
    }
  }
  c = tile->c;
  int64_t c_stride = tile->product->c_stride;
#pragma GCC unroll 6
  for (int i = 0; i < rows; i++) {
    if (i > 0) c += c_stride;
    FORGET(c);
#pragma GCC unroll 4
    for (int64_t v = 0; v < vectors; v++) vec_store(c + v * VEC_LANES, sums[i][v]);
  }
}

// Runs `count` tiles side by side.
GLIA_INLINE void run_tiles(bool pairs, int rows, int vectors, tile_t tile, int64_t count) {
  const glia_block_product_t product = *tile.product;  // which no store to c can then alias
  tile.product = &product;
  for (;;) {
    for (int i = 0; i < product.ahead_count; i++) gemm_prefetch_some(&product.ahead[i]);
    run_tile(pairs, rows, vectors, &tile);
    if (--count == 0) return;
    tile.b += product.b.panel_stride;
    tile.c += TILE_COLUMNS;
    if (tile.initial) tile.initial += TILE_COLUMNS;
  }
}

typedef void tiles_fn(const tile_t *tile, int64_t count);

#define DEFINE_TILES(pairs, rows, vectors)                                            \
  static void tiles_##pairs##_##rows##x##vectors(const tile_t *tile, int64_t count) { \
    run_tiles(pairs, rows, vectors, *tile, count);                                    \
  }
#define NAME_TILES(pairs, rows, vectors) tiles_##pairs##_##rows##x##vectors,
#define EACH_HEIGHT(X, p, vectors) \
  X(p, 1, vectors)                 \
  X(p, 2, vectors) X(p, 3, vectors) X(p, 4, vectors) X(p, 5, vectors) X(p, 6, vectors)
#if GLIA_VECTOR_REGISTERS == 32
#define EACH_SIZE(X, p) \
  EACH_HEIGHT(X, p, 1) EACH_HEIGHT(X, p, 2) EACH_HEIGHT(X, p, 3) EACH_HEIGHT(X, p, 4)
#else
#define EACH_SIZE(X, p) EACH_HEIGHT(X, p, 1) EACH_HEIGHT(X, p, 2)
#endif
#if GEMM_HAS_PAIRS
#define EACH_TILE(X) EACH_SIZE(X, 0) EACH_SIZE(X, 1)
#else
#define EACH_TILE(X) EACH_SIZE(X, 0)
#endif

EACH_TILE(DEFINE_TILES)

static tiles_fn *tiles_of_size(bool pairs, int64_t rows, int64_t vectors) {
  static tiles_fn *const table[] = {EACH_TILE(NAME_TILES)};
  return table[((pairs ? TILE_VECTORS : 0) + vectors - 1) * TILE_ROWS + rows - 1];
}

// A tile whose last vector is not whole goes through memory of its own.
static void run_ragged_tile(bool pairs, const tile_t *tile, int64_t rows, int64_t columns) {
  const glia_block_product_t *product = tile->product;
  _Alignas(GLIA_CACHE_LINE) float sums[TILE_ROWS * TILE_COLUMNS];
  glia_block_product_t aside = *product;
  aside.c_stride = TILE_COLUMNS;
  tile_t whole = {&aside, tile->a, tile->b, sums, NULL};
  tiles_of_size(pairs, rows, glia_ceil_div(columns, VEC_LANES))(&whole, 1);
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j += VEC_LANES) {
      vec_t v = vec_load(sums + i * TILE_COLUMNS + j);
      if (tile->initial) {
        v += vec_load_up_to(GLIA_F32, tile->initial, i * product->initial_stride + j, columns - j);
      }
      vec_store_up_to(GLIA_F32, tile->c, i * product->c_stride + j, v, columns - j);
    }
  }
}

GLIA_INLINE void multiply(bool pairs, const glia_block_product_t *product) {
  int64_t whole = product->columns / TILE_COLUMNS, rest = product->columns % TILE_COLUMNS;
  for (int64_t row = 0; row < product->rows;) {
    int64_t rows = glia_strip_rows(TILE_ROWS, product->rows - row);
    tile_t tile = {product, product->a + row * product->a_row_stride, product->b.data,
                   product->c + row * product->c_stride,
                   product->initial ? product->initial + row * product->initial_stride : NULL};
    row += rows;
    if (whole > 0) tiles_of_size(pairs, rows, TILE_VECTORS)(&tile, whole);
    if (rest == 0) continue;
    tile.b += whole * product->b.panel_stride;
    tile.c += whole * TILE_COLUMNS;
    if (tile.initial) tile.initial += whole * TILE_COLUMNS;
    if (rest % VEC_LANES == 0) {
      tiles_of_size(pairs, rows, rest / VEC_LANES)(&tile, 1);
    } else {
      run_ragged_tile(pairs, &tile, rows, rest);
    }
  }
}

void gemm_multiply(const glia_block_product_t *product) {
  multiply(false, product);
}

#if GEMM_HAS_PAIRS
void gemm_multiply_pairs(const glia_block_product_t *product) {
  glia_block_product_t pairs = *product;
  pairs.depth /= 2;
  multiply(true, &pairs);
}
#endif
