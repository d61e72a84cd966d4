// Turns each instruction's views into the arguments of its kernel.
#include "executor/tiles.h"
#include "kernels/adamw.h"
#include "kernels/attention.h"
#include "kernels/convolution.h"
#include "kernels/grouped_matmul.h"
#include "kernels/head.h"
#include "kernels/index.h"
#include "kernels/matmul.h"
#include "kernels/product_pieces.h"
#include "kernels/rows.h"
#include "kernels/scan.h"
#include "kernels/sort.h"

_Static_assert((int)GLIA_SOFTMAX_KIND_LOG == (int)GLIA_SOFTMAX_LOG, "the attribute is the kind");
_Static_assert((int)GLIA_GROUPED_COLUMNS == (int)GLIA_SHARED_COLUMNS &&
                   (int)GLIA_GROUPED_DEPTH == (int)GLIA_SHARED_DEPTH,
               "the attribute is the dimension");
_Static_assert(GLIA_OP_CONVOLUTION_INPUT - GLIA_OP_CONVOLUTION == GLIA_CONVOLUTION_INPUT &&
                   GLIA_OP_CONVOLUTION_WEIGHT - GLIA_OP_CONVOLUTION == GLIA_CONVOLUTION_WEIGHT,
               "the opcodes are in the order of the kinds");
_Static_assert((int)GLIA_MAX_DIMS == (int)GLIA_INDEX_MAX_DIMS, "views become index arrays");

// A job without memory only asks for a workspace, where it matters just that an operand is there.
static void *data_of(const glia_job_t *job, const glia_view_t *view) {
  static char present;
  if (view->buffer < 0) return NULL;
  return job->memory ? glia_job_data(job, view) : &present;
}

static glia_operand_t operand(const glia_job_t *job, const glia_view_t *view) {
  glia_operand_t result = {.data = data_of(job, view), .dtype = view->dtype};
  for (int d = 0; d < view->ndim && d < GLIA_COUNT(result.stride); d++) {
    result.stride[d] = view->stride[d];
  }
  return result;
}

static const glia_instruction_t *instruction_of(const glia_job_t *job) {
  return job->task->instruction;
}

static glia_operand_t output(const glia_job_t *job, int k) {
  return operand(job, &instruction_of(job)->views[k]);
}

static glia_operand_t input(const glia_job_t *job, int k) {
  return operand(job, &glia_inputs(instruction_of(job))[k]);
}

static const int64_t *input_shape(const glia_job_t *job, int k) {
  return glia_inputs(instruction_of(job))[k].shape;
}

// ---- Matmul ----

static void run_epilogue(void *context, const glia_matmul_block_t *block, int worker) {
  const glia_job_t *job = context;
  const glia_tiles_t *tiles = job->task->tiles;
  glia_tile_state_t state;
  glia_tiles_begin(&state, job, worker);
  int64_t columns = glia_min(tiles->columns, block->columns.end - block->columns.begin);
  int64_t rows = tiles->rows * tiles->columns / columns;
  for (int64_t r = block->rows.begin; r < block->rows.end; r += rows) {
    for (int64_t c = block->columns.begin; c < block->columns.end; c += columns) {
      glia_tiles_run(&state, (int64_t[]){block->batch, r, c}, glia_min(rows, block->rows.end - r),
                     glia_min(columns, block->columns.end - c));
    }
  }
}

void glia_run_epilogue(const glia_job_t *job, glia_worker_t *worker) {
  const int64_t *shape = instruction_of(job)->views->shape;
  glia_range_t share = glia_worker_share(worker, shape[0] * shape[1], 1);
  for (int64_t row = share.begin; row < share.end;) {
    int64_t first = row % shape[1], count = glia_min(shape[1] - first, share.end - row);
    glia_matmul_block_t block = {row / shape[1], {first, first + count}, {0, shape[2]}};
    run_epilogue((void *)job, &block, worker->index);
    row += count;
  }
}

static bool may_trade_accuracy(const glia_job_t *job) {
  return instruction_of(job)->attributes[0].integer == GLIA_PRODUCT_MAY_TRADE_ACCURACY;
}

static glia_matmul_t matmul_of(const glia_job_t *job) {
  const int64_t *a = input_shape(job, GLIA_MATMUL_A);
  return (glia_matmul_t){.batch = a[0],
                         .m = a[1],
                         .n = input_shape(job, GLIA_MATMUL_B)[2],
                         .k = a[2],
                         .c = output(job, 0),
                         .a = input(job, GLIA_MATMUL_A),
                         .b = input(job, GLIA_MATMUL_B),
                         .bias = input(job, GLIA_MATMUL_BIAS),
                         .epilogue = job->task->tiles ? run_epilogue : NULL,
                         .epilogue_context = (void *)job,
                         .may_trade_accuracy = may_trade_accuracy(job)};
}

static void run_matmul(const glia_job_t *job, glia_worker_t *worker) {
  glia_matmul_t product = matmul_of(job);
  if (job->task->pieces) {
    glia_product_piece_run(&product, job->workspace, worker);
  } else {
    glia_matmul_run(&product, job->workspace, worker);
  }
}

static int64_t matmul_workspace(const glia_job_t *job, int threads) {
  glia_matmul_t product = matmul_of(job);
  return job->task->pieces ? glia_product_pieces_workspace(&product, job->task->pieces)
                           : glia_matmul_workspace(&product, threads);
}

static double matmul_flops(const glia_instruction_t *matmul) {
  return 2.0 * (double)glia_view_count(matmul->views) * (double)glia_inputs(matmul)->shape[2];
}

static void run_grouped_matmul(const glia_job_t *job, glia_worker_t *worker) {
  const int64_t *a = input_shape(job, 0);
  glia_grouped_matmul_t grouped = {
      {a[0], a[1], input_shape(job, 1)[2], a[2], output(job, 0), input(job, 0), .b = input(job, 1)},
      (glia_shared_dimension_t)instruction_of(job)->attributes[0].integer,
      input(job, 2)};
  glia_grouped_matmul_run(&grouped, job->workspace, worker);
}

static int64_t grouped_matmul_workspace(const glia_job_t *job, int threads) {
  (void)job;
  return glia_grouped_matmul_workspace(threads);
}

static double grouped_matmul_flops(const glia_instruction_t *grouped) {
  return matmul_flops(grouped) / (double)grouped->views->shape[0];
}

// ---- Convolution ----

static glia_convolution_t convolution_of(const glia_job_t *job) {
  const glia_instruction_t *instruction = instruction_of(job);
  glia_convolution_views_t v = glia_convolution_views(instruction);
  glia_convolution_t convolution = {
      .kind = (glia_convolution_kind_t)(instruction->opcode - GLIA_OP_CONVOLUTION),
      .batch = v.x->shape[0],
      .groups = v.x->shape[3] / v.w->shape[3],
      .in_channels = v.w->shape[3],
      .x = operand(job, v.x),
      .w = operand(job, v.w),
      .y = operand(job, v.y)};
  convolution.out_channels = v.y->shape[3] / convolution.groups;
  if (convolution.kind != GLIA_CONVOLUTION_WEIGHT) convolution.bias = input(job, 2);
  const glia_number_t *steps = instruction->attributes;
  for (int d = 1; d <= 2; d++, steps += 3) {
    *(d == 1 ? &convolution.height : &convolution.width) =
        (glia_convolution_axis_t){v.x->shape[d],    v.y->shape[d],    v.w->shape[d],
                                  steps[0].integer, steps[1].integer, steps[2].integer};
  }
  return convolution;
}

static void run_convolution(const glia_job_t *job, glia_worker_t *worker) {
  glia_convolution_t convolution = convolution_of(job);
  glia_convolution_run(&convolution, job->workspace, worker);
}

static int64_t convolution_workspace(const glia_job_t *job, int threads) {
  glia_convolution_t convolution = convolution_of(job);
  return glia_convolution_workspace(&convolution, threads);
}

static double convolution_flops(const glia_instruction_t *convolution) {
  glia_convolution_views_t v = glia_convolution_views(convolution);
  return 2.0 * (double)glia_view_count(v.y) * (double)glia_view_count(v.w) / (double)v.w->shape[0];
}

// ---- Attention ----

static glia_attention_t attention_of(const glia_job_t *job) {
  const glia_instruction_t *instruction = instruction_of(job);
  const int64_t *q = input_shape(job, 0), *v = input_shape(job, 2);
  glia_attention_t attention = {.batch = q[0],
                                .heads = q[1],
                                .queries = q[2],
                                .depth = q[3],
                                .kv_heads = v[1],
                                .keys = v[2],
                                .value_depth = v[3],
                                .scale = instruction->attributes[0].real,
                                .dropout = instruction->attributes[1].real,
                                .causal = instruction->attributes[2].integer != 0,
                                .q = input(job, 0),
                                .k = input(job, 1),
                                .v = input(job, 2),
                                .mask = input(job, 3),
                                .table = input(job, 6),
                                .tiles = input(job, 7)};
  if (attention.tiles.data) attention.tile_count = input_shape(job, 7)[0];
  const uint64_t *seed = input(job, 4).data, *offset = input(job, 5).data;
  if (job->memory && seed && offset) {
    attention.seed = *seed;
    attention.offset = *offset;
  }
  if (instruction->opcode == GLIA_OP_ATTENTION) {
    attention.out = output(job, 0);
    attention.logsumexp = output(job, 1);
  } else {
    attention.out = input(job, 8);
    attention.logsumexp = input(job, 9);
    attention.grad_out = input(job, 10);
    attention.grad_logsumexp = input(job, 11);
    attention.grad_q = output(job, 0);
    attention.grad_k = output(job, 1);
    attention.grad_v = output(job, 2);
  }
  return attention;
}

static void run_attention(const glia_job_t *job, glia_worker_t *worker) {
  glia_attention_t attention = attention_of(job);
  (attention.grad_out.data ? glia_attention_backward : glia_attention_forward)(
      &attention, job->workspace, worker);
}

static int64_t attention_workspace(const glia_job_t *job, int threads) {
  glia_attention_t attention = attention_of(job);
  return attention.grad_out.data ? glia_attention_backward_workspace(&attention, threads)
                                 : glia_attention_forward_workspace(&attention, threads);
}

// Backward has five products to forward's two. A mask tensor may save more than is counted here.
static double attention_flops(const glia_instruction_t *attention) {
  const glia_view_t *q = glia_inputs(attention), *v = q + 2;
  double pairs = (double)(q->shape[0] * q->shape[1] * q->shape[2]) * (double)v->shape[2];
  return pairs * (double)(q->shape[3] + v->shape[3]) * (attention->attributes[2].integer ? 1 : 2) *
         (attention->opcode == GLIA_OP_ATTENTION ? 1 : 2.5);
}

// ---- Norms, softmax and the loss ----

static glia_norm_t norm_of(const glia_job_t *job) {
  glia_norm_t norm = {.rows = input_shape(job, 0)[0], .width = input_shape(job, 0)[1]};
  if (instruction_of(job)->opcode == GLIA_OP_NORM) {
    norm.eps = instruction_of(job)->attributes[0].real;
    norm.y = output(job, 0);
    norm.mean = output(job, 1);
    norm.rstd = output(job, 2);
    norm.x = input(job, 0);
    norm.weight = input(job, 1);
    norm.bias = input(job, 2);
  } else {
    norm.grad_x = output(job, 0);
    norm.grad_weight = output(job, 1);
    norm.grad_bias = output(job, 2);
    norm.grad_y = input(job, 0);
    norm.x = input(job, 1);
    norm.weight = input(job, 2);
    norm.mean = input(job, 3);
    norm.rstd = input(job, 4);
  }
  return norm;
}

static void run_norm(const glia_job_t *job, glia_worker_t *worker) {
  glia_norm_t norm = norm_of(job);
  (norm.grad_y.data ? glia_norm_backward : glia_norm_forward)(&norm, job->workspace, worker);
}

static int64_t norm_workspace(const glia_job_t *job, int threads) {
  glia_norm_t norm = norm_of(job);
  return glia_norm_workspace(&norm, threads);
}

static glia_softmax_t softmax_of(const glia_job_t *job) {
  glia_softmax_t softmax = {
      .rows = input_shape(job, 0)[0],
      .width = input_shape(job, 0)[1],
      .kind = (glia_softmax_kind_t)instruction_of(job)->attributes[0].integer};
  if (instruction_of(job)->opcode == GLIA_OP_SOFTMAX) {
    softmax.y = output(job, 0);
    softmax.x = input(job, 0);
  } else {
    softmax.grad_x = output(job, 0);
    softmax.grad_y = input(job, 0);
    softmax.y = input(job, 1);
  }
  return softmax;
}

static void run_softmax(const glia_job_t *job, glia_worker_t *worker) {
  glia_softmax_t softmax = softmax_of(job);
  (softmax.grad_y.data ? glia_softmax_backward : glia_softmax_forward)(&softmax, job->workspace,
                                                                       worker);
}

static int64_t softmax_workspace(const glia_job_t *job, int threads) {
  glia_softmax_t softmax = softmax_of(job);
  return glia_softmax_workspace(&softmax, threads);
}

static void run_cross_entropy(const glia_job_t *job, glia_worker_t *worker) {
  glia_cross_entropy_t loss = {.rows = input_shape(job, 0)[0],
                               .width = input_shape(job, 0)[1],
                               .x = input(job, 0),
                               .target = input(job, 1)};
  if (instruction_of(job)->opcode == GLIA_OP_CROSS_ENTROPY) {
    loss.picked = output(job, 0);
    loss.normalizer = output(job, 1);
    glia_cross_entropy_forward(&loss, worker);
  } else {
    loss.grad_x = output(job, 0);
    loss.grad_picked = input(job, 2);
    loss.normalizer = input(job, 3);
    glia_cross_entropy_backward(&loss, worker);
  }
}

// An output that is skipped after a failure is absent.
static glia_operand_t head_operand(const glia_job_t *job, int k) {
  return job->skipped >> k & 1 ? (glia_operand_t){0} : operand(job, &instruction_of(job)->views[k]);
}

static glia_head_t head_of(const glia_job_t *job) {
  const glia_view_t *v = instruction_of(job)->views;
  return (glia_head_t){.rows = v[GLIA_HEAD_TARGET].shape[0],
                       .depth = v[GLIA_HEAD_GATHERED].shape[1],
                       .width = v[GLIA_HEAD_LOGITS].shape[1],
                       .chunk_rows = v[GLIA_HEAD_LOGITS].shape[0],
                       .x = head_operand(job, GLIA_HEAD_X),
                       .w = head_operand(job, GLIA_HEAD_W),
                       .bias = head_operand(job, GLIA_HEAD_BIAS),
                       .target = head_operand(job, GLIA_HEAD_TARGET),
                       .picked = head_operand(job, GLIA_HEAD_PICKED),
                       .scores = head_operand(job, GLIA_HEAD_SCORES),
                       .normalizer = head_operand(job, GLIA_HEAD_NORMALIZER),
                       .grad_picked = head_operand(job, GLIA_HEAD_GRAD_PICKED),
                       .grad_x = head_operand(job, GLIA_HEAD_GRAD_X),
                       .grad_w = head_operand(job, GLIA_HEAD_GRAD_W),
                       .grad_bias = head_operand(job, GLIA_HEAD_GRAD_BIAS),
                       .logits = head_operand(job, GLIA_HEAD_LOGITS),
                       .gathered = head_operand(job, GLIA_HEAD_GATHERED),
                       .sums = head_operand(job, GLIA_HEAD_SUMS),
                       .grad_w_is_transposed = glia_head_is_transposed(&v[GLIA_HEAD_GRAD_W]),
                       .may_trade_accuracy = may_trade_accuracy(job)};
}

static void run_head(const glia_job_t *job, glia_worker_t *worker) {
  glia_head_t head = head_of(job);
  if (head.logits.data) glia_head_run(&head, job->workspace, worker);
}

static int64_t head_workspace(const glia_job_t *job, int threads) {
  glia_head_t head = head_of(job);
  return glia_head_workspace(&head, threads);
}

// Ignored rows are counted too.
static double head_flops(const glia_instruction_t *head) {
  const glia_view_t *v = head->views;
  double products = 0;
  for (int k = GLIA_HEAD_PICKED; k <= GLIA_HEAD_GRAD_W; k++) products += v[k].buffer >= 0;
  return 2 * products * (double)v[GLIA_HEAD_TARGET].shape[0] *
         (double)v[GLIA_HEAD_GATHERED].shape[1] * (double)v[GLIA_HEAD_LOGITS].shape[1];
}

// ---- Indexing ----

static glia_index_array_t index_array(const glia_job_t *job, const glia_view_t *view, int ndim) {
  glia_index_array_t array = {.data = data_of(job, view)};
  memcpy(array.stride, view->stride, (size_t)ndim * sizeof *array.stride);
  return array;
}

static glia_indexing_t indexing_of(const glia_job_t *job, const glia_view_t *dense,
                                   const glia_view_t *table) {
  const glia_instruction_t *instruction = instruction_of(job);
  int ndim = dense->ndim;
  glia_indexing_t indexing = {.dtype = dense->dtype,
                              .ndim = ndim,
                              .index_count = instruction->view_count - 2,
                              .dense = index_array(job, dense, ndim),
                              .table = index_array(job, table, ndim)};
  memcpy(indexing.shape, dense->shape, (size_t)ndim * sizeof *indexing.shape);
  for (int i = 0; i < indexing.index_count; i++) {
    indexing.index[i].values = index_array(job, &instruction->views[2 + i], ndim);
    indexing.index[i].size = table->shape[ndim + i];
    indexing.index[i].stride = table->stride[ndim + i];
  }
  return indexing;
}

// PICK is a gather from a matrix.
static void run_gather(const glia_job_t *job, glia_worker_t *worker) {
  const glia_view_t *views = instruction_of(job)->views;
  glia_indexing_t indexing = indexing_of(job, &views[0], &views[1]);
  glia_gather(&indexing, worker);
}

static void run_scatter(const glia_job_t *job, glia_worker_t *worker) {
  const glia_instruction_t *scatter = instruction_of(job);
  glia_indexing_t indexing = indexing_of(job, &scatter->views[1], &scatter->views[0]);
  if (scatter->attributes[0].integer == GLIA_SCATTER_ADD_SUMS) {
    glia_scatter_sums(&indexing, job->workspace, worker);
  } else {
    glia_scatter(&indexing, scatter->attributes[0].integer == GLIA_SCATTER_ADD, worker);
  }
}

static int64_t scatter_workspace(const glia_job_t *job, int threads) {
  (void)threads;
  const glia_instruction_t *scatter = instruction_of(job);
  if (scatter->attributes[0].integer != GLIA_SCATTER_ADD_SUMS) return 0;
  glia_indexing_t indexing = indexing_of(job, &scatter->views[1], &scatter->views[0]);
  return glia_scatter_sums_workspace(&indexing);
}

static void run_spread(const glia_job_t *job, glia_worker_t *worker) {
  const glia_view_t *views = instruction_of(job)->views, *out = &views[0];
  int64_t size = glia_dtype_size(out->dtype), run = out->stride[1] == 1 ? out->shape[1] : 1;
  glia_range_t rows = glia_worker_share(worker, out->shape[0], 1);
  for (int64_t r = rows.begin; r < rows.end; r++) {
    for (int64_t c = 0; c < out->shape[1]; c += run) {
      memset(glia_job_data(job, out) + (r * out->stride[0] + c * out->stride[1]) * size, 0,
             (size_t)(run * size));
    }
  }
  glia_worker_barrier(worker);
  glia_indexing_t indexing = indexing_of(job, &views[1], out);
  glia_scatter(&indexing, false, worker);
}

// ---- Scans, sorting and the optimizer ----

static void run_scan(const glia_job_t *job, glia_worker_t *worker) {
  const glia_instruction_t *instruction = instruction_of(job);
  const int64_t *shape = input_shape(job, 0);
  glia_scan_t scan = {shape[0], shape[1], shape[2], input(job, 0), output(job, 0)};
  if (instruction->opcode == GLIA_OP_CUMSUM) {
    glia_cumsum(&scan, worker);
  } else {
    glia_arg_extreme(&scan, instruction->attributes[0].integer != 0, worker);
  }
}

static glia_sort_t sort_of(const glia_job_t *job) {
  return (glia_sort_t){.rows = input_shape(job, 0)[0],
                       .width = input_shape(job, 0)[1],
                       .kept = instruction_of(job)->views[0].shape[1],
                       .descending = instruction_of(job)->attributes[0].integer != 0,
                       .x = input(job, 0),
                       .values = output(job, 0),
                       .places = output(job, 1)};
}

static void run_sort(const glia_job_t *job, glia_worker_t *worker) {
  glia_sort_t sort = sort_of(job);
  glia_sort_run(&sort, job->workspace, worker);
}

static int64_t sort_workspace(const glia_job_t *job, int threads) {
  glia_sort_t sort = sort_of(job);
  return glia_sort_workspace(&sort, threads);
}

static void run_adamw(const glia_job_t *job, glia_worker_t *worker) {
  const glia_instruction_t *instruction = instruction_of(job);
  glia_tile_state_t state;
  glia_tiles_begin(&state, job, worker->index);
  float c[GLIA_ADAMW_COEFFICIENTS];
  for (int i = 0; i < GLIA_ADAMW_COEFFICIENTS; i++) {
    int64_t node = instruction->attributes[i].integer;
    c[i] = node < 0 ? 1 : *(const float *)state.values[node];
  }
  glia_adamw_run(&(glia_adamw_t){.count = instruction->views[0].shape[0],
                                 .dtype = instruction->views[0].dtype,
                                 .param = output(job, 0).data,
                                 .mean = output(job, 1).data,
                                 .square = output(job, 2).data,
                                 .scaled_grad = output(job, 3).data,
                                 .grad = input(job, 3).data,
                                 .grad_scale = c[GLIA_ADAMW_GRAD_SCALE],
                                 .mean_weight = c[GLIA_ADAMW_MEAN_WEIGHT],
                                 .square_decay = c[GLIA_ADAMW_SQUARE_DECAY],
                                 .square_weight = c[GLIA_ADAMW_SQUARE_WEIGHT],
                                 .param_decay = c[GLIA_ADAMW_PARAM_DECAY],
                                 .step = c[GLIA_ADAMW_STEP],
                                 .correction = c[GLIA_ADAMW_CORRECTION],
                                 .eps = c[GLIA_ADAMW_EPS]},
                 worker);
}

const glia_runner_t glia_runners[GLIA_OP_COUNT] = {
    [GLIA_OP_MAP] = {.run = glia_run_map},
    [GLIA_OP_MATMUL] = {run_matmul, matmul_workspace, matmul_flops},
    [GLIA_OP_GROUPED_MATMUL] = {run_grouped_matmul, grouped_matmul_workspace, grouped_matmul_flops},
    [GLIA_OP_CONVOLUTION] = {run_convolution, convolution_workspace, convolution_flops},
    [GLIA_OP_CONVOLUTION_INPUT] = {run_convolution, convolution_workspace, convolution_flops},
    [GLIA_OP_CONVOLUTION_WEIGHT] = {run_convolution, convolution_workspace, convolution_flops},
    [GLIA_OP_ATTENTION] = {run_attention, attention_workspace, attention_flops},
    [GLIA_OP_ATTENTION_BACKWARD] = {run_attention, attention_workspace, attention_flops},
    [GLIA_OP_NORM] = {.run = run_norm, .workspace = norm_workspace},
    [GLIA_OP_NORM_BACKWARD] = {.run = run_norm, .workspace = norm_workspace},
    [GLIA_OP_SOFTMAX] = {.run = run_softmax, .workspace = softmax_workspace},
    [GLIA_OP_SOFTMAX_BACKWARD] = {.run = run_softmax, .workspace = softmax_workspace},
    [GLIA_OP_PICK] = {.run = run_gather},
    [GLIA_OP_SPREAD] = {.run = run_spread},
    [GLIA_OP_CROSS_ENTROPY] = {.run = run_cross_entropy},
    [GLIA_OP_CROSS_ENTROPY_BACKWARD] = {.run = run_cross_entropy},
    [GLIA_OP_HEAD] = {run_head, head_workspace, head_flops},
    [GLIA_OP_GATHER] = {.run = run_gather},
    [GLIA_OP_SCATTER] = {.run = run_scatter, .workspace = scatter_workspace},
    [GLIA_OP_CUMSUM] = {.run = run_scan},
    [GLIA_OP_ARG_EXTREME] = {.run = run_scan},
    [GLIA_OP_SORT] = {.run = run_sort, .workspace = sort_workspace},
    [GLIA_OP_ADAMW] = {.run = run_adamw},
};

bool glia_can_run_in_pieces(const glia_instruction_t *instruction) {
  if (instruction->opcode == GLIA_OP_MAP) return !glia_find_reduction(instruction);
  return instruction->opcode == GLIA_OP_MATMUL || instruction->opcode == GLIA_OP_ADAMW;
}

void glia_job_run(const glia_job_t *job, glia_worker_t *worker) {
  const glia_runner_t *runner = &glia_runners[instruction_of(job)->opcode];
  int pieces = job->task->pieces;
  if (!pieces) runner->run(job, worker);
  for (int piece = worker->index; piece < pieces; piece += worker->count) {
    glia_job_t own = *job;
    own.workspace += piece * job->task->piece_bytes;
    runner->run(&own, &(glia_worker_t){.index = piece, .count = pieces});
  }
}
