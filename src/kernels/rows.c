// Shares the rows of the norms, softmax and the loss among the workers.
//
// A norm's worker has a private part of the workspace, with float32 copies of the weight and bias
// and its own sums for their gradients. The workers' sums are added in the order of the workers.
#include "kernels/rows.h"

#include "base/isa.h"
#include "kernels/primitives.h"
#include "kernels/rows_simd.h"

GLIA_ISA_DISPATCH(glia_norm_simd_t, glia_norm_simd)
GLIA_ISA_DISPATCH(glia_softmax_simd_t, glia_softmax_simd)

enum {
  LINE_FLOATS = GLIA_CACHE_LINE / sizeof(float),
  BATCH_ROWS = 128,  // summed apart before they join the total, which keeps long sums accurate
};

// The arrays in a worker's part. Backward has no use for the bias.
enum { WEIGHT, BIAS, GRAD_WEIGHT = BIAS, GRAD_BIAS, BATCH_WEIGHT, BATCH_BIAS, ARRAY_COUNT };

static int64_t padded_width(const glia_norm_t *norm) {
  return glia_round_up(norm->width, LINE_FLOATS);
}

// Only the first min(rows, workers) workers get rows, and only they have a part.
int64_t glia_norm_workspace(const glia_norm_t *norm, int threads) {
  return glia_min(threads, norm->rows) * ARRAY_COUNT * padded_width(norm) * (int64_t)sizeof(float);
}

static float *array_of(const glia_norm_t *norm, void *workspace, int64_t worker, int array) {
  return (float *)workspace + (worker * ARRAY_COUNT + array) * padded_width(norm);
}

static void load_parameter(float *copy, const glia_norm_t *norm, const glia_operand_t *parameter,
                           float absent) {
  int64_t loaded = 0;
  if (parameter->data) {
    glia_tile_layout_t layout = {1, norm->width, 0, parameter->stride[0]};
    glia_primitives()->load[parameter->dtype](copy, parameter->data, &layout);
    loaded = norm->width;
  }
  for (int64_t i = loaded; i < padded_width(norm); i++) copy[i] = absent;
}

void glia_norm_forward(const glia_norm_t *norm, void *workspace, glia_worker_t *worker) {
  glia_range_t rows = glia_worker_share(worker, norm->rows, 1);
  if (rows.begin == rows.end) return;
  float *weight = array_of(norm, workspace, worker->index, WEIGHT);
  float *bias = array_of(norm, workspace, worker->index, BIAS);
  load_parameter(weight, norm, &norm->weight, 1);
  load_parameter(bias, norm, &norm->bias, -0.0F);
  glia_norm_simd()->forward(norm, rows, weight, bias);
}

static void add_floats(float *total, const float *part, int64_t count) {
  glia_primitives()->function[GLIA_FN_ADD][GLIA_F32](total, total, part, NULL, count);
}

static void backward_rows(const glia_norm_t *norm, void *workspace, int worker, glia_range_t rows) {
  float *weight = array_of(norm, workspace, worker, WEIGHT);
  load_parameter(weight, norm, &norm->weight, 1);
  // Each of these is two arrays, for the weight and then the bias.
  int64_t width = padded_width(norm);
  float *total = array_of(norm, workspace, worker, GRAD_WEIGHT);
  float *batch = array_of(norm, workspace, worker, BATCH_WEIGHT);
  for (int64_t row = rows.begin; row < rows.end; row += BATCH_ROWS) {
    float *sums = row == rows.begin ? total : batch;
    memset(sums, 0, 2 * (size_t)width * sizeof *sums);
    glia_range_t some = {row, glia_min(row + BATCH_ROWS, rows.end)};
    glia_norm_simd()->backward(norm, some, weight, sums, sums + width);
    if (sums == batch) add_floats(total, batch, 2 * width);
  }
}

static void merge_gradient(const glia_norm_t *norm, const glia_operand_t *gradient, void *workspace,
                           int array, const glia_worker_t *worker) {
  glia_range_t columns = glia_worker_share(worker, norm->width, LINE_FLOATS);
  int64_t count = columns.end - columns.begin;
  if (!gradient->data || count == 0) return;
  float *total = array_of(norm, workspace, 0, array) + columns.begin;
  for (int64_t other = 1; other < glia_min(worker->count, norm->rows); other++) {
    add_floats(total, array_of(norm, workspace, other, array) + columns.begin, count);
  }
  glia_tile_layout_t layout = {1, count, 0, gradient->stride[0]};
  int64_t offset = columns.begin * gradient->stride[0] * glia_dtype_size(gradient->dtype);
  glia_primitives()->store[gradient->dtype]((char *)gradient->data + offset, total, &layout);
}

void glia_norm_backward(const glia_norm_t *norm, void *workspace, glia_worker_t *worker) {
  glia_range_t rows = glia_worker_share(worker, norm->rows, 1);
  if (rows.begin < rows.end) backward_rows(norm, workspace, worker->index, rows);
  if (!norm->grad_weight.data && !norm->grad_bias.data) return;
  glia_worker_barrier(worker);
  merge_gradient(norm, &norm->grad_weight, workspace, GRAD_WEIGHT, worker);
  merge_gradient(norm, &norm->grad_bias, workspace, GRAD_BIAS, worker);
}

// A worker needs a float32 row for the exponentials, unless the output is one.
static int64_t scratch_floats(const glia_softmax_t *softmax) {
  bool needed = softmax->kind != GLIA_SOFTMAX_LOG && softmax->y.dtype != GLIA_F32;
  return needed ? glia_round_up(softmax->width, LINE_FLOATS) : 0;
}

int64_t glia_softmax_workspace(const glia_softmax_t *softmax, int threads) {
  return glia_min(threads, softmax->rows) * scratch_floats(softmax) * (int64_t)sizeof(float);
}

void glia_softmax_forward(const glia_softmax_t *softmax, void *workspace, glia_worker_t *worker) {
  glia_range_t rows = glia_worker_share(worker, softmax->rows, 1);
  if (rows.begin == rows.end) return;
  int64_t floats = scratch_floats(softmax);
  glia_softmax_simd()->forward(softmax, rows,
                               floats ? (float *)workspace + worker->index * floats : NULL);
}

void glia_softmax_backward(const glia_softmax_t *softmax, void *workspace, glia_worker_t *worker) {
  (void)workspace;
  glia_softmax_simd()->backward(softmax, glia_worker_share(worker, softmax->rows, 1));
}

void glia_cross_entropy_forward(const glia_cross_entropy_t *loss, glia_worker_t *worker) {
  glia_softmax_simd()->loss_forward(loss, glia_worker_share(worker, loss->rows, 1));
}

void glia_cross_entropy_backward(const glia_cross_entropy_t *loss, glia_worker_t *worker) {
  glia_softmax_simd()->loss_backward(loss, glia_worker_share(worker, loss->rows, 1));
}
