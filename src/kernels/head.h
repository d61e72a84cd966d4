// A vocabulary head with its loss: logits = x @ w + bias, their cross-entropy (kernels/rows.h), and
// the gradients of x, w and bias. Only a chunk of the logits' rows exists at a time. Where the
// logits are in memory anyway, it computes only the gradients.
//
// Values are those of the separate kernels: the logits and their gradient are rounded to x's type,
// and each sum is rounded once. A row whose target is outside [0, width) is left out, unless it
// could give a gradient a NaN.
#ifndef GLIA_KERNELS_HEAD_H
#define GLIA_KERNELS_HEAD_H

#include "kernels/operand.h"

// All but `target` are floats. x, w, grad_x, grad_w, logits and gathered have one type. The last
// dimension has stride 1 in x, grad_x and the scratch matrices, and either has in grad_w.
typedef struct glia_head {
  int64_t rows, depth, width;
  glia_operand_t x;       // [rows, depth]
  glia_operand_t w;       // [depth, width]
  glia_operand_t bias;    // [width], optional
  glia_operand_t target;  // [rows], int64
  glia_operand_t picked;  // [rows]: log_softmax(logits)[row, target], or 0

  // If `scores` is given, these two are the x and the normalizer of glia_cross_entropy_backward.
  // There is then no `picked` or `bias`, x is needed only for grad_w, and w only for grad_x.
  glia_operand_t scores;      // [rows, width]
  glia_operand_t normalizer;  // [rows, 2], optional

  // Each gradient is optional, and needs `grad_picked`.
  glia_operand_t grad_picked;  // [rows]
  glia_operand_t grad_x;       // [rows, depth]
  glia_operand_t grad_w;       // [depth, width]
  glia_operand_t grad_bias;    // [width]

  // Scratch memory. It is too large for a workspace, which a program holds from start to end.
  int64_t chunk_rows;
  glia_operand_t logits;    // [chunk_rows, width]
  glia_operand_t gathered;  // [chunk_rows, depth]
  // [depth, width], float32, with stride 1 where grad_w has. A 16-bit grad_w is summed here, so it
  // is needed unless one chunk holds all rows.
  glia_operand_t sums;

  bool grad_w_is_transposed;  // it and `sums` have stride 1 along the depth, not the width
  bool may_trade_accuracy;    // in its products
} glia_head_t;

int64_t glia_head_workspace(const glia_head_t *head, int threads);
void glia_head_run(const glia_head_t *head, void *workspace, glia_worker_t *worker);

#endif
