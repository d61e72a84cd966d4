// Gather and scatter, which serve embeddings, advanced indexing and their gradients.
#ifndef GLIA_KERNELS_INDEX_H
#define GLIA_KERNELS_INDEX_H

#include "kernels/operand.h"

enum { GLIA_INDEX_MAX_DIMS = 8, GLIA_MAX_INDICES = 4 };

typedef struct glia_index_array {
  void *data;
  int64_t stride[GLIA_INDEX_MAX_DIMS];
} glia_index_array_t;

// Pairs each position p of `shape` in `dense` with the element of `table` at
//   dot(p, table.stride) + sum over i of index[i].values[p] * index[i].stride.
// A position with an index outside [0, size) has no partner: it gathers 0 and scatters nothing.
typedef struct glia_indexing {
  glia_dtype_t dtype;  // of dense and table; any
  int ndim, index_count;
  int64_t shape[GLIA_INDEX_MAX_DIMS];
  glia_index_array_t dense, table;
  struct {
    glia_index_array_t values;  // int64
    int64_t size, stride;       // of the table's dimension that it selects along
  } index[GLIA_MAX_INDICES];
} glia_indexing_t;

// dense = table[index]
void glia_gather(const glia_indexing_t *indexing, glia_worker_t *worker);

// table[index] = dense, or += with `accumulate` (logical or, for bool). Positions that share a
// partner take effect in row-major order.
void glia_scatter(const glia_indexing_t *indexing, bool accumulate, glia_worker_t *worker);

// For float32: sums the positions that share a partner, in row-major order, and adds each sum to
// its partner once. It sorts the rows, or the single positions unless the last dimension is
// contiguous in dense and table, and no index changes along it.
void glia_scatter_sums(const glia_indexing_t *indexing, void *workspace, glia_worker_t *worker);
int64_t glia_scatter_sums_workspace(const glia_indexing_t *indexing);

#endif
