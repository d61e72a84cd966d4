// Matrix products: c = a @ b + bias, for any strides, accumulated in float32 and rounded once.
#ifndef GLIA_KERNELS_MATMUL_H
#define GLIA_KERNELS_MATMUL_H

#include "kernels/operand.h"

// A rectangle of one matrix of c.
typedef struct glia_matmul_block {
  int64_t batch;
  glia_range_t rows, columns;
} glia_matmul_block_t;

// Called by the worker that has just finished `block` of c, while it is still in cache. The blocks
// cover c exactly once.
typedef void glia_matmul_epilogue_fn(void *context, const glia_matmul_block_t *block, int worker);

typedef struct glia_matmul {
  int64_t batch, m, n, k;
  // All are floats, each of its own type.
  glia_operand_t c;                   // [batch, m, n], with stride 1 along n unless n is 1
  glia_operand_t a;                   // [batch, m, k]
  glia_operand_t b;                   // [batch, k, n]
  glia_operand_t bias;                // [batch, m, n], optional; may be c itself
  glia_matmul_epilogue_fn *epilogue;  // optional
  void *epilogue_context;
  bool may_trade_accuracy;  // lets a large product run in fixed point (simd/gemm_fixed.h)
} glia_matmul_t;

int64_t glia_matmul_workspace(const glia_matmul_t *product, int threads);
void glia_matmul_run(const glia_matmul_t *product, void *workspace, glia_worker_t *worker);

#endif
