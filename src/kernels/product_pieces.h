// A matrix product as a fixed number of smaller ones, which share nothing that they write. So the
// bits are the same whether a team runs them side by side, or one thread runs them in turn.
#ifndef GLIA_KERNELS_PRODUCT_PIECES_H
#define GLIA_KERNELS_PRODUCT_PIECES_H

#include "kernels/matmul.h"

// Enough for any one of the pieces.
int64_t glia_product_pieces_workspace(const glia_matmul_t *product, int pieces);

// Runs piece `piece->index` of `piece->count`. The epilogue is told that index as its worker's.
void glia_product_piece_run(const glia_matmul_t *product, void *workspace,
                            const glia_worker_t *piece);

#endif
