// Each worker claims products and runs them on its own, so small ones cost no barriers. A product
// with more than its share of the work is cut into several tasks.
#include "kernels/grouped_matmul.h"

#include <string.h>

#include "kernels/matmul_plan.h"

enum { TASKS_PER_WORKER = 2, GRAIN = 48 };

static void advance(glia_operand_t *operand, int dim, int64_t steps) {
  int64_t bytes = steps * operand->stride[dim] * glia_dtype_size(operand->dtype);
  operand->data = (char *)operand->data + bytes;
}

static int64_t size_of(const glia_matmul_t *product, glia_shared_dimension_t dimension) {
  if (dimension == GLIA_SHARED_DEPTH) return product->k;
  return dimension == GLIA_SHARED_ROWS ? product->m : product->n;
}

static glia_matmul_t narrow(glia_matmul_t product, glia_shared_dimension_t dimension,
                            glia_range_t range) {
  if (dimension == GLIA_SHARED_ROWS) {
    product.m = range.end - range.begin;
    advance(&product.c, 1, range.begin);
    advance(&product.a, 1, range.begin);
  } else if (dimension == GLIA_SHARED_COLUMNS) {
    product.n = range.end - range.begin;
    advance(&product.c, 2, range.begin);
    advance(&product.b, 2, range.begin);
  } else {
    product.k = range.end - range.begin;
    advance(&product.a, 2, range.begin);
    advance(&product.b, 1, range.begin);
  }
  return product;
}

static glia_matmul_t product_at(const glia_grouped_matmul_t *grouped, int64_t group,
                                glia_range_t range) {
  glia_matmul_t product = grouped->whole;
  product.batch = 1;
  advance(&product.c, 0, group);
  advance(&product.a, 0, group);
  advance(&product.b, 0, group);
  return narrow(product, grouped->shared, range);
}

static void clear(glia_matmul_t product) {
  int64_t size = glia_dtype_size(product.c.dtype);
  for (int64_t row = 0; row < product.m; row++) {
    memset((char *)product.c.data + row * product.c.stride[1] * size, 0,
           (size_t)(product.n * size));
  }
}

static void run_part(const glia_matmul_t *product, int part, int parts, void *workspace) {
  glia_shared_dimension_t longer = product->m > product->n ? GLIA_SHARED_ROWS : GLIA_SHARED_COLUMNS;
  glia_worker_t cutter = {.index = part, .count = parts};
  glia_range_t range = glia_worker_share(&cutter, size_of(product, longer), GRAIN);
  if (range.begin == range.end) return;
  glia_matmul_t piece = narrow(*product, longer, range);
  if (piece.k > 0) {
    glia_matmul_run(&piece, workspace, &GLIA_SOLO_WORKER);
  } else {
    clear(piece);
  }
}

int64_t glia_grouped_matmul_workspace(int threads) {
  return threads * glia_matmul_most_solo_workspace();
}

void glia_grouped_matmul_run(const glia_grouped_matmul_t *grouped, void *workspace,
                             glia_worker_t *worker) {
  char *own = (char *)workspace + worker->index * glia_matmul_most_solo_workspace();
  const int64_t *ends = grouped->ends.data;
  int64_t size = size_of(&grouped->whole, grouped->shared);
  int64_t share = glia_ceil_div(size, worker->count > 1 ? TASKS_PER_WORKER * worker->count : 1);
  int64_t begin = 0, task = 0, claimed = glia_worker_claim(worker);
  for (int64_t group = 0; group < grouped->whole.batch; group++) {
    int64_t end = glia_min(glia_max(ends[group * grouped->ends.stride[0]], begin), size);
    if (end == begin && grouped->shared != GLIA_SHARED_DEPTH) continue;
    int64_t parts = glia_max(glia_ceil_div(end - begin, share), 1);
    for (; claimed < task + parts; claimed = glia_worker_claim(worker)) {
      glia_matmul_t product = product_at(grouped, group, (glia_range_t){begin, end});
      run_part(&product, (int)(claimed - task), (int)parts, own);
    }
    task += parts;
    begin = end;
  }
  if (claimed == task && begin < size && grouped->shared != GLIA_SHARED_DEPTH) {
    clear(product_at(grouped, 0, (glia_range_t){begin, size}));
  }
}
