// A batch of matrix products that share out one dimension, as the experts of a mixture share out
// the tokens. Product g has the part of it from ends[g - 1], or 0, up to ends[g].
#ifndef GLIA_KERNELS_GROUPED_MATMUL_H
#define GLIA_KERNELS_GROUPED_MATMUL_H

#include "kernels/matmul.h"

typedef enum glia_shared_dimension {
  GLIA_SHARED_ROWS,     // c has stride 0 along the batch
  GLIA_SHARED_COLUMNS,  // likewise
  GLIA_SHARED_DEPTH,
} glia_shared_dimension_t;

// All of c is written: what no product has, or one without depth, becomes 0.
typedef struct glia_grouped_matmul {
  glia_matmul_t whole;  // without bias or epilogue
  glia_shared_dimension_t shared;
  glia_operand_t ends;  // [batch], int64. Each is clamped between the one before and the size.
} glia_grouped_matmul_t;

int64_t glia_grouped_matmul_workspace(int threads);
void glia_grouped_matmul_run(const glia_grouped_matmul_t *grouped, void *workspace,
                             glia_worker_t *worker);

#endif
