// Matrix products whose operands are not matrices in memory. Functions make each block of the
// factors as the tiles need it, and take the finished sums, so the scratch memory is bounded.
#ifndef GLIA_KERNELS_IMPLICIT_PRODUCT_H
#define GLIA_KERNELS_IMPLICIT_PRODUCT_H

#include "kernels/patches.h"

// A rectangle of one matrix of the batch.
typedef struct glia_rectangle {
  int64_t batch;
  glia_range_t rows, columns;
} glia_rectangle_t;

// c[batch, m, n] = a[batch, m, k] @ b[batch, k, n], where k may be 0.
typedef struct glia_implicit_product {
  int64_t batch, m, n, k;
  const void *context;
  // Up to GLIA_PATCH_ROWS rows, as a plain matrix with a spare vector after each row.
  void (*make_a)(const void *context, glia_panels_t target, glia_rectangle_t part);
  // Into panels, or if `b_is_plain` into such a matrix, which the tiles read a little more slowly.
  void (*make_b)(const void *context, glia_panels_t target, glia_rectangle_t part);
  bool b_is_plain;
  // Optional, with a column stride of 1. If it is float32, `finish` may find the sums in it.
  glia_matrix_t c;
  int64_t c_batch_stride;
  void (*finish)(const void *context, glia_matrix_t sums, glia_rectangle_t part);
} glia_implicit_product_t;

// Also enough for every product with smaller sizes.
int64_t glia_implicit_product_workspace(const glia_implicit_product_t *product, int threads);
void glia_implicit_product_run(const glia_implicit_product_t *product, void *workspace,
                               glia_worker_t *worker);

static inline int64_t glia_range_length(glia_range_t range) {
  return range.end - range.begin;
}

#endif
