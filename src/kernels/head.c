// Lists the rows that count, and takes them a chunk at a time: gathers their x, multiplies, turns
// each row of logits into its loss and then into its gradient, and multiplies back. The team shares
// each of those steps.
//
// An ignored row's gradient is 0 * softmax(logits), which is NaN if a logit is NaN or +infinity,
// and its zeros still meet every element of w and of its row of x. So it is left out only if a
// bound shows that all of those are finite. Otherwise it is computed like any other.
#include "kernels/head.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/element.h"
#include "kernels/matmul.h"
#include "kernels/primitives.h"
#include "kernels/rows.h"

enum {
  TILE = 512,
  LEAST_IGNORED_ROWS = 16,  // which pay for reading all of w to bound it
  SUMMED_ROWS = 32,         // in float32, before they join the bias's float64 total
};

// ---- The workspace ----

// Where each array starts, in bytes.
typedef struct layout {
  int64_t kept, counts, maxima, totals, products;
} layout_t;

static int64_t after(int64_t start, int64_t count, size_t item_bytes) {
  return start + glia_round_up(count * (int64_t)item_bytes, GLIA_CACHE_LINE);
}

static layout_t layout_of(const glia_head_t *head, int threads) {
  layout_t at = {0};
  at.counts = after(at.kept, head->rows, sizeof(int64_t));
  at.maxima = after(at.counts, head->rows, sizeof(bool));
  at.totals = after(at.maxima, threads, sizeof(float));
  at.products = after(at.totals, head->grad_bias.data ? head->width : 0, sizeof(double));
  return at;
}

typedef struct runner {
  const glia_head_t *head;
  glia_worker_t *worker;
  int64_t *kept;   // the rows that are computed, in order
  bool *counts;    // per row: whether it is one of them
  float *maxima;   // per worker: the largest magnitude in its share of w
  double *totals;  // per column: the bias's gradient so far
  void *products;  // the workspace of the matrix products
} runner_t;

// ---- The products of a chunk ----

static glia_operand_t as_batch(glia_operand_t matrix, bool transposed) {
  const int64_t *stride = matrix.stride;
  return (glia_operand_t){matrix.data, matrix.dtype, {0, stride[transposed], stride[!transposed]}};
}

static glia_matmul_t logits_product(const glia_head_t *head, int64_t rows) {
  return (glia_matmul_t){1,
                         rows,
                         head->width,
                         head->depth,
                         .c = as_batch(head->logits, false),
                         .a = as_batch(head->gathered, false),
                         .b = as_batch(head->w, false),
                         .bias = {head->bias.data, head->bias.dtype, {0, 0, head->bias.stride[0]}},
                         .may_trade_accuracy = head->may_trade_accuracy};
}

// It overwrites the gathered rows of x, so it comes last.
static glia_matmul_t grad_x_product(const glia_head_t *head, int64_t rows) {
  return (glia_matmul_t){1,
                         rows,
                         head->depth,
                         head->width,
                         .c = as_batch(head->gathered, false),
                         .a = as_batch(head->logits, false),
                         .b = as_batch(head->w, true),
                         .may_trade_accuracy = head->may_trade_accuracy};
}

static glia_matmul_t grad_w_product(const glia_head_t *head, int64_t rows, bool first, bool last) {
  bool transposed = head->grad_w_is_transposed;
  glia_operand_t so_far = head->sums.data ? head->sums : head->grad_w;
  return (glia_matmul_t){1,
                         transposed ? head->width : head->depth,
                         transposed ? head->depth : head->width,
                         rows,
                         .c = as_batch(last ? head->grad_w : so_far, transposed),
                         .a = as_batch(transposed ? head->logits : head->gathered, true),
                         .b = as_batch(transposed ? head->gathered : head->logits, false),
                         .bias = first ? (glia_operand_t){0} : as_batch(so_far, transposed),
                         .may_trade_accuracy = head->may_trade_accuracy};
}

static int64_t larger_workspace(int64_t bytes, glia_matmul_t product, int threads) {
  return glia_max(bytes, glia_matmul_workspace(&product, threads));
}

// The labels decide how many rows a chunk has, and fewer rows may need more workspace.
int64_t glia_head_workspace(const glia_head_t *head, int threads) {
  int64_t bytes = 0;
  for (int64_t rows = 1; rows <= head->chunk_rows; rows++) {
    if (head->picked.data) bytes = larger_workspace(bytes, logits_product(head, rows), threads);
    if (head->grad_x.data) bytes = larger_workspace(bytes, grad_x_product(head, rows), threads);
    for (int ends = 0; ends < 4 && head->grad_w.data; ends++) {
      bytes = larger_workspace(bytes, grad_w_product(head, rows, ends & 1, ends & 2), threads);
    }
  }
  return layout_of(head, threads).products + bytes;
}

// ---- Choosing the rows ----

// The part of a matrix or a vector that starts at `row`. An absent one stays absent.
static glia_operand_t from_row(glia_operand_t operand, int64_t row) {
  if (!operand.data) return operand;
  operand.data = (char *)operand.data + row * operand.stride[0] * glia_dtype_size(operand.dtype);
  return operand;
}

static bool is_ignored(const glia_head_t *head, int64_t row) {
  int64_t target = ((const int64_t *)head->target.data)[row * head->target.stride[0]];
  return target < 0 || target >= head->width;
}

static float larger(float a, float b) {
  return isnan(a) || a > b ? a : b;
}

// The largest magnitude among the elements of a vector (MAX), or their magnitudes' sum (ADD). A NaN
// among them gives NaN.
static float magnitude(glia_operand_t vector, int64_t count, glia_function_t function) {
  const glia_primitives_t *primitives = glia_primitives();
  float tile[TILE], result = 0, part;
  for (int64_t begin = 0; begin < count; begin += TILE) {
    glia_tile_layout_t layout = {1, glia_min(TILE, count - begin), 0, vector.stride[0]};
    primitives->load[vector.dtype](tile, from_row(vector, begin).data, &layout);
    primitives->function[GLIA_FN_ABS][GLIA_F32](tile, tile, NULL, NULL, layout.columns);
    primitives->fold[function][GLIA_F32](&part, tile, layout.columns);
    result = function == GLIA_FN_ADD ? result + part : larger(result, part);
  }
  return result;
}

static glia_operand_t row_as_vector(glia_operand_t matrix, int64_t row) {
  return (glia_operand_t){from_row(matrix, row).data, matrix.dtype, {matrix.stride[1]}};
}

static float largest_weight(const runner_t *runner) {
  const glia_head_t *head = runner->head;
  bool by_columns = head->w.stride[0] < head->w.stride[1];
  glia_operand_t w = head->w;
  if (by_columns) w = (glia_operand_t){w.data, w.dtype, {w.stride[1], w.stride[0]}};
  int64_t length = by_columns ? head->depth : head->width;
  glia_range_t lines = glia_worker_share(runner->worker, by_columns ? head->width : head->depth, 1);
  float largest = 0;
  for (int64_t line = lines.begin; line < lines.end; line++) {
    largest = larger(largest, magnitude(row_as_vector(w, line), length, GLIA_FN_MAX));
  }
  runner->maxima[runner->worker->index] = largest;
  glia_worker_barrier(runner->worker);
  for (int i = 0; i < runner->worker->count; i++) largest = larger(largest, runner->maxima[i]);
  return largest;
}

static void clear_row(glia_operand_t matrix, int64_t row, int64_t length) {
  memset(from_row(matrix, row).data, 0, (size_t)(length * glia_dtype_size(matrix.dtype)));
}

// Whether a row's logits, its x and all of w are certain to be finite.
static bool is_finite(const glia_head_t *head, int64_t row, float weight, float bias) {
  // With room for the roundings of the sums, and for the difference of two logits.
  float limit = (head->logits.dtype == GLIA_F16 ? 65504 : FLT_MAX) / 4;
  float x = head->x.data ? magnitude(row_as_vector(head->x, row), head->depth, GLIA_FN_ADD) : 0;
  if (!head->scores.data) return x * weight + bias < limit;
  return isfinite(x + weight) &&
         magnitude(row_as_vector(head->scores, row), head->width, GLIA_FN_MAX) < limit;
}

// Fills `counts`, and gives the other rows their zeros.
static void mark_rows(const runner_t *runner) {
  const glia_head_t *head = runner->head;
  int64_t ignored = 0;
  for (int64_t row = 0; row < head->rows; row++) ignored += is_ignored(head, row);
  bool checks = head->grad_picked.data && ignored >= LEAST_IGNORED_ROWS;
  float weight = checks && head->w.data ? largest_weight(runner) : 0;
  float bias = checks && head->bias.data ? magnitude(head->bias, head->width, GLIA_FN_MAX) : 0;
  glia_range_t rows = glia_worker_share(runner->worker, head->rows, 1);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    bool is_left_out = is_ignored(head, row) &&
                       (!head->grad_picked.data || (checks && is_finite(head, row, weight, bias)));
    runner->counts[row] = !is_left_out;
    if (!is_left_out) continue;
    if (head->picked.data) clear_row(head->picked, row, 1);
    if (head->grad_x.data) clear_row(head->grad_x, row, head->depth);
  }
}

// Fills `kept`, and returns its length.
static int64_t list_rows(const runner_t *runner) {
  mark_rows(runner);
  glia_worker_barrier(runner->worker);
  int64_t count = 0;
  for (int64_t row = 0; row < runner->head->rows; row++) {
    if (!runner->counts[row]) continue;
    if (runner->worker->index == 0) runner->kept[count] = row;
    count++;
  }
  glia_worker_barrier(runner->worker);
  return count;
}

// ---- A chunk ----

static void multiply(const runner_t *runner, glia_matmul_t product) {
  glia_matmul_run(&product, runner->products, runner->worker);
  glia_worker_barrier(runner->worker);
}

static void copy_row(const glia_head_t *head, glia_operand_t to, glia_operand_t from) {
  memcpy(to.data, from.data, (size_t)(head->depth * glia_dtype_size(to.dtype)));
}

// The gradient replaces the chunk's logits, while they are still in cache.
static void run_loss(const glia_head_t *head, int64_t row, int64_t row_in_chunk) {
  float normalizer[2];
  glia_cross_entropy_t loss = {.rows = 1,
                               .width = head->width,
                               .target = from_row(head->target, row),
                               .picked = from_row(head->picked, row),
                               .grad_picked = from_row(head->grad_picked, row),
                               .grad_x = from_row(head->logits, row_in_chunk)};
  if (head->scores.data) {
    loss.x = from_row(head->scores, row);
    loss.normalizer = from_row(head->normalizer, row);
  } else {
    loss.x = loss.grad_x;
    loss.normalizer = (glia_operand_t){normalizer, GLIA_F32, {2, 1}};
    glia_cross_entropy_forward(&loss, &GLIA_SOLO_WORKER);
  }
  if (head->grad_picked.data) glia_cross_entropy_backward(&loss, &GLIA_SOLO_WORKER);
}

// A worker has the same columns in every chunk.
static glia_range_t own_columns(const runner_t *runner) {
  const glia_head_t *head = runner->head;
  return glia_worker_share(runner->worker, head->grad_bias.data ? head->width : 0, TILE);
}

static void sum_columns(const runner_t *runner, int64_t rows) {
  const glia_primitives_t *primitives = glia_primitives();
  glia_range_t columns = own_columns(runner);
  float tile[TILE], sums[TILE];
  for (int64_t first = 0; first < rows; first += SUMMED_ROWS) {
    for (int64_t column = columns.begin; column < columns.end; column += TILE) {
      glia_tile_layout_t layout = {1, glia_min(TILE, columns.end - column), 0, 1};
      memset(sums, 0, sizeof sums);
      for (int64_t row = first; row < glia_min(first + SUMMED_ROWS, rows); row++) {
        glia_operand_t part = from_row(row_as_vector(runner->head->logits, row), column);
        primitives->load[part.dtype](tile, part.data, &layout);
        primitives->function[GLIA_FN_ADD][GLIA_F32](sums, sums, tile, NULL, layout.columns);
      }
      for (int64_t i = 0; i < layout.columns; i++) runner->totals[column + i] += sums[i];
    }
  }
}

// `chunk` is a range of the `count` kept rows.
static void run_chunk(const runner_t *runner, glia_range_t chunk, int64_t count) {
  const glia_head_t *head = runner->head;
  const int64_t *kept = runner->kept + chunk.begin, rows = chunk.end - chunk.begin;
  glia_range_t own = glia_worker_share(runner->worker, rows, 1);
  for (int64_t i = own.begin; i < own.end && head->x.data; i++) {
    copy_row(head, from_row(head->gathered, i), from_row(head->x, kept[i]));
  }
  glia_worker_barrier(runner->worker);
  if (!head->scores.data) multiply(runner, logits_product(head, rows));
  for (int64_t i = own.begin; i < own.end; i++) run_loss(head, kept[i], i);
  glia_worker_barrier(runner->worker);
  sum_columns(runner, rows);
  if (head->grad_w.data) {
    multiply(runner, grad_w_product(head, rows, chunk.begin == 0, chunk.end == count));
  }
  if (!head->grad_x.data) return;
  multiply(runner, grad_x_product(head, rows));
  for (int64_t i = own.begin; i < own.end; i++) {
    copy_row(head, from_row(head->grad_x, kept[i]), from_row(head->gathered, i));
  }
  glia_worker_barrier(runner->worker);
}

static void clear_grad_w(const glia_head_t *head, const glia_worker_t *worker) {
  glia_matmul_t product = grad_w_product(head, 0, true, true);
  glia_operand_t matrix = {product.c.data, product.c.dtype, {product.c.stride[1], 1}};
  glia_range_t rows = glia_worker_share(worker, product.m, 1);
  for (int64_t row = rows.begin; row < rows.end; row++) clear_row(matrix, row, product.n);
}

void glia_head_run(const glia_head_t *head, void *workspace, glia_worker_t *worker) {
  layout_t at = layout_of(head, worker->count);
  char *start = workspace;
  runner_t runner = {head,
                     worker,
                     .kept = (int64_t *)(start + at.kept),
                     .counts = (bool *)(start + at.counts),
                     .maxima = (float *)(start + at.maxima),
                     .totals = (double *)(start + at.totals),
                     .products = start + at.products};
  glia_range_t columns = own_columns(&runner);
  for (int64_t i = columns.begin; i < columns.end; i++) runner.totals[i] = 0;

  int64_t count = list_rows(&runner);
  if (count == 0 && head->grad_w.data) clear_grad_w(head, worker);
  // Even chunks, since each packs all of w however few rows it has.
  glia_range_t chunk = {0, 0};
  for (int64_t left = glia_ceil_div(count, head->chunk_rows); left > 0; left--) {
    chunk = (glia_range_t){chunk.end, chunk.end + glia_ceil_div(count - chunk.end, left)};
    run_chunk(&runner, chunk, count);
  }
  for (int64_t i = columns.begin; i < columns.end; i++) {
    glia_operand_t element = from_row(head->grad_bias, i);
    glia_float_set(element.dtype, element.data, 0, (float)runner.totals[i]);
  }
}
