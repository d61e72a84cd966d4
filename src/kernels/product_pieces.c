// The cut goes through the largest matrix, which in a small model is a layer's weights or their
// gradient. The forward product and the update then give each core the same rows of the weights,
// and those stay in its cache from step to step.
#include "kernels/product_pieces.h"

enum { BATCH, ROWS, COLUMNS };  // the dimensions of c
enum { GRAIN = GLIA_CACHE_LINE / sizeof(float) };

static int dimension_to_cut(const glia_matmul_t *product, int pieces) {
  if (product->batch % pieces == 0 || product->batch > 4L * pieces) return BATCH;
  int64_t m = product->m, n = product->n, enough = (int64_t)pieces * GRAIN;
  if (m < enough || n < enough) return m > n ? ROWS : COLUMNS;
  bool b_is_largest = product->k > m && n > m;
  return b_is_largest ? COLUMNS : ROWS;
}

static void advance(glia_operand_t *operand, int dimension, int64_t steps) {
  if (!operand->data) return;
  int64_t bytes = steps * operand->stride[dimension] * glia_dtype_size(operand->dtype);
  operand->data = (char *)operand->data + bytes;
}

typedef struct piece {
  const glia_matmul_t *whole;
  int index;
  int64_t start[3], size[3];  // in c
} piece_t;

static piece_t find_piece(const glia_matmul_t *whole, int index, int pieces) {
  piece_t piece = {whole, index, .size = {whole->batch, whole->m, whole->n}};
  int dimension = dimension_to_cut(whole, pieces);
  glia_range_t range = glia_worker_share(&(glia_worker_t){.index = index, .count = pieces},
                                         piece.size[dimension], dimension == BATCH ? 1 : GRAIN);
  piece.start[dimension] = range.begin;
  piece.size[dimension] = range.end - range.begin;
  return piece;
}

static bool is_empty(const piece_t *piece) {
  return piece->size[BATCH] == 0 || piece->size[ROWS] == 0 || piece->size[COLUMNS] == 0;
}

// With the piece's sizes, but still where the whole starts.
static glia_matmul_t resized(const piece_t *piece) {
  glia_matmul_t product = *piece->whole;
  product.batch = piece->size[BATCH];
  product.m = piece->size[ROWS];
  product.n = piece->size[COLUMNS];
  return product;
}

// Pieces differ in size by a little, and a smaller one may have a plan that needs more.
int64_t glia_product_pieces_workspace(const glia_matmul_t *product, int pieces) {
  int64_t most = 0;
  for (int index = 0; index < pieces; index++) {
    piece_t piece = find_piece(product, index, pieces);
    glia_matmul_t part = resized(&piece);
    if (!is_empty(&piece)) most = glia_max(most, glia_matmul_workspace(&part, 1));
  }
  return most;
}

static void run_epilogue(void *context, const glia_matmul_block_t *block, int worker) {
  (void)worker;
  const piece_t *piece = context;
  int64_t row = piece->start[ROWS], column = piece->start[COLUMNS];
  glia_matmul_block_t in_whole = {piece->start[BATCH] + block->batch,
                                  {row + block->rows.begin, row + block->rows.end},
                                  {column + block->columns.begin, column + block->columns.end}};
  piece->whole->epilogue(piece->whole->epilogue_context, &in_whole, piece->index);
}

void glia_product_piece_run(const glia_matmul_t *product, void *workspace,
                            const glia_worker_t *piece) {
  piece_t own = find_piece(product, piece->index, piece->count);
  if (is_empty(&own)) return;
  glia_matmul_t part = resized(&own);
  for (int dimension = BATCH; dimension <= COLUMNS; dimension++) {
    advance(&part.c, dimension, own.start[dimension]);
    advance(&part.bias, dimension, own.start[dimension]);
    if (dimension != COLUMNS) advance(&part.a, dimension, own.start[dimension]);
    if (dimension != ROWS) advance(&part.b, dimension, own.start[dimension]);
  }
  if (product->epilogue) {
    part.epilogue = run_epilogue;
    part.epilogue_context = &own;
  }
  glia_matmul_run(&part, workspace, &GLIA_SOLO_WORKER);
}
