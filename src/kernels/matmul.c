// Runs a planned matrix product.
//
// A task walks its depth in *blocks*. A block of b is packed once, and all the task's rows of a
// pass over it, a *chunk* at a time. A chunk meets the block one *group* of panels after another,
// so that both stay in the second-level cache, and each strip of the chunk in the first. In the
// last block each chunk of c is finished and handed to the epilogue.
//
// With rows enough for all, the workers share each block and claim its chunks, so nothing is packed
// twice and a slow core holds nobody up. Otherwise they claim whole tasks and share nothing; those
// reuse less of what they pack, so their tiles prefetch the next chunk and the next block. Either
// way, an element's sum does not depend on who computes it.
#include "kernels/matmul.h"

#include <string.h>

#include "kernels/matmul_plan.h"

typedef struct runner {
  const glia_matmul_t *product;
  const glia_matmul_plan_t *plan;
  const glia_gemm_kernels_t *kernels;
  glia_worker_t *worker;
  float *packed_b, *packed_a, *sums, *turned;
  float *partials;  // shared: [depth part][batch][m][n]
} runner_t;

// A piece of the planned product: a task's part of one matrix, or one block of that.
typedef struct piece {
  int64_t batch, depth_part;
  glia_range_t rows, columns, depth;
} piece_t;

static int64_t length(glia_range_t range) {
  return range.end - range.begin;
}

// Takes the last digit off `*number`, and returns that part of `total`.
static glia_range_t take_part(int64_t *number, glia_matmul_cut_t cut, int64_t total) {
  if (cut.parts == 1) return (glia_range_t){0, total};
  int64_t begin = *number % cut.parts * cut.size;
  *number /= cut.parts;
  return (glia_range_t){begin, glia_min(begin + cut.size, total)};
}

static glia_matrix_t in_batch(glia_matrix_t matrix, int64_t batch, int64_t batch_stride) {
  if (matrix.data) {
    matrix.data = (char *)matrix.data + batch * batch_stride * glia_dtype_size(matrix.dtype);
  }
  return matrix;
}

static glia_matrix_t a_of(const glia_matmul_plan_t *plan, const piece_t *piece) {
  glia_matrix_t a = in_batch(plan->a, piece->batch, plan->a_batch_stride);
  return glia_matrix_at(a, piece->rows.begin, piece->depth.begin);
}

static glia_matrix_t b_of(const glia_matmul_plan_t *plan, const piece_t *piece) {
  glia_matrix_t b = in_batch(plan->b, piece->batch, plan->b_batch_stride);
  return glia_matrix_at(b, piece->depth.begin, piece->columns.begin);
}

// The part of c, or of the bias, at `block`.
static glia_matrix_t result_at(const glia_operand_t *operand, const glia_matmul_block_t *block) {
  glia_matrix_t matrix = {operand->data, operand->dtype, operand->stride[1], operand->stride[2]};
  matrix = in_batch(matrix, block->batch, operand->stride[0]);
  return glia_matrix_at(matrix, block->rows.begin, block->columns.begin);
}

static glia_matmul_block_t block_of(const glia_matmul_plan_t *plan, const piece_t *piece) {
  if (plan->flipped) return (glia_matmul_block_t){piece->batch, piece->columns, piece->rows};
  return (glia_matmul_block_t){piece->batch, piece->rows, piece->columns};
}

static glia_matrix_t partial_sums(const runner_t *runner, const piece_t *piece) {
  const glia_matmul_plan_t *plan = runner->plan;
  int64_t matrix = piece->depth_part * runner->product->batch + piece->batch;
  glia_matrix_t all = glia_matrix_of_floats(runner->partials, glia_scratch_stride(plan->n));
  return glia_matrix_at(all, matrix * plan->m + piece->rows.begin, piece->columns.begin);
}

// Where the sums of `chunk`, a part of `task`, gather.
static glia_matrix_t sums_of(const runner_t *runner, const piece_t *task, const piece_t *chunk) {
  const glia_matmul_plan_t *plan = runner->plan;
  if (plan->depth.parts > 1) return partial_sums(runner, chunk);
  if (!plan->staged) {
    glia_matmul_block_t block = block_of(plan, chunk);
    return result_at(&runner->product->c, &block);
  }
  // With one block of depth a chunk is finished at once, and the next can take its place.
  int64_t row = plan->block_depth < plan->k ? chunk->rows.begin - task->rows.begin : 0;
  int64_t stride = glia_scratch_stride(length(chunk->columns));
  return glia_matrix_of_floats(runner->sums + row * stride, stride);
}

static bool sums_are_in_c(const glia_matmul_plan_t *plan) {
  return !plan->staged && plan->depth.parts == 1;
}

// Turns the complete sums of a chunk into its part of c.
static void finish(const runner_t *runner, const piece_t *chunk, glia_matrix_t sums) {
  const glia_matmul_t *product = runner->product;
  glia_matmul_block_t block = block_of(runner->plan, chunk);
  int64_t rows = length(block.rows), columns = length(block.columns);
  if (runner->plan->flipped) {
    glia_panels_t turned = {runner->turned, glia_scratch_stride(columns), runner->kernels->panel};
    runner->kernels->pack(turned, glia_matrix_transposed(sums), rows, columns);
    sums = glia_matrix_of_floats(turned.data, turned.row_stride);
  }
  if (!sums_are_in_c(runner->plan)) {
    runner->kernels->store(result_at(&product->c, &block), sums.data, sums.row_stride,
                           result_at(&product->bias, &block), rows, columns);
  }
  if (product->epilogue) {
    product->epilogue(product->epilogue_context, &block, runner->worker->index);
  }
}

static const glia_gemm_tile_t *tile_of(const glia_matmul_plan_t *plan, const piece_t *block) {
  return length(block->depth) >= plan->tile->depth_step ? plan->tile : glia_gemm_kernels()->tiles;
}

// The chunk of a as the tiles read it. Of strips, that is the first.
static glia_matrix_t prepare_a(const runner_t *runner, const piece_t *chunk) {
  glia_matrix_t a = a_of(runner->plan, chunk);
  const glia_gemm_tile_t *tile = tile_of(runner->plan, chunk);
  int64_t rows = length(chunk->rows), depth = length(chunk->depth);
  if (runner->plan->access == GLIA_MATMUL_IN_PLACE) return a;
  if (runner->plan->access == GLIA_MATMUL_STRIPS) {
    tile->pack_strips(runner->packed_a, a, rows, depth);
    return (glia_matrix_t){runner->packed_a, GLIA_F32, 1, tile->rows};
  }
  glia_panels_t copy = {runner->packed_a, glia_scratch_stride(tile->packed_depth(depth)),
                        tile->columns};
  tile->pack_a(copy, a, rows, depth);
  return glia_matrix_of_floats(copy.data, copy.row_stride);
}

static void pack_b(const runner_t *runner, glia_panels_t target, const piece_t *block) {
  const glia_gemm_tile_t *tile = tile_of(runner->plan, block);
  tile->pack_b(target, b_of(runner->plan, block), length(block->depth), length(block->columns));
}

static void multiply_strips(const glia_gemm_tile_t *tile, glia_block_product_t tiles) {
  int64_t stride = glia_strip_stride(tile->rows, tile->packed_depth(tiles.depth));
  for (int64_t left = tiles.rows;;) {
    tiles.rows = glia_strip_rows(tile->rows, left);
    tile->multiply(&tiles);
    left -= tiles.rows;
    if (left == 0) return;
    tiles.a += stride;
    tiles.c += tiles.rows * tiles.c_stride;
    if (tiles.initial) tiles.initial += tiles.rows * tiles.initial_stride;
  }
}

static void multiply_chunk(const glia_matmul_plan_t *plan, const glia_gemm_tile_t *tile,
                           glia_block_product_t tiles) {
  int64_t panels = plan->group_panels, group = panels * tile->columns;
  for (int64_t left = tiles.columns;;) {
    tiles.columns = glia_min(left, group);
    if (plan->access == GLIA_MATMUL_STRIPS) {
      multiply_strips(tile, tiles);
    } else {
      tile->multiply(&tiles);
    }
    left -= tiles.columns;
    if (left == 0) return;
    tiles.b.data += panels * tiles.b.panel_stride;
    tiles.c += group;
    if (tiles.initial) tiles.initial += group;
  }
}

static int64_t tile_count(const runner_t *runner, const piece_t *piece) {
  const glia_gemm_tile_t *tile = runner->plan->tile;
  return glia_ceil_div(length(piece->rows), tile->rows) *
         glia_ceil_div(length(piece->columns), tile->columns);
}

// The chunk of `block` that starts at `row`. A few rows at the end join the last but one chunk's.
static piece_t chunk_at(const glia_matmul_plan_t *plan, const piece_t *block, int64_t row) {
  int64_t left = block->rows.end - row, rows = glia_min(left, plan->chunk_rows);
  if (left > rows && left - rows < 4) rows -= plan->tile->rows;
  piece_t chunk = *block;
  chunk.rows = (glia_range_t){row, row + rows};
  return chunk;
}

// The block of `task` that starts at `depth`.
static piece_t block_at(const glia_matmul_plan_t *plan, const piece_t *task, int64_t depth) {
  piece_t block = *task;
  block.depth = (glia_range_t){depth, glia_min(depth + plan->block_depth, task->depth.end)};
  block.depth.end -= length(block.depth) % tile_of(plan, &block)->depth_step;
  return block;
}

static glia_panels_t panels_for(const runner_t *runner, float *memory, const piece_t *block) {
  const glia_gemm_tile_t *tile = tile_of(runner->plan, block);
  return (glia_panels_t){memory, tile->columns,
                         tile->columns * tile->packed_depth(length(block->depth))};
}

// Adds one block's products to a chunk of c, and finishes the chunk if that block is the last.
static void run_chunk(const runner_t *runner, const piece_t *task, const piece_t *chunk,
                      glia_panels_t b, glia_prefetch_t *ahead, int ahead_count) {
  const glia_matmul_plan_t *plan = runner->plan;
  glia_matrix_t sums = sums_of(runner, task, chunk), initial = {0};
  if (chunk->depth.begin > task->depth.begin) {
    initial = sums;
  } else if (sums_are_in_c(plan)) {
    glia_matmul_block_t place = block_of(plan, chunk);
    initial = result_at(&runner->product->bias, &place);
  }
  glia_matrix_t a = prepare_a(runner, chunk);
  multiply_chunk(plan, tile_of(plan, chunk),
                 (glia_block_product_t){.rows = length(chunk->rows),
                                        .columns = length(chunk->columns),
                                        .depth = length(chunk->depth),
                                        .a = a.data,
                                        .a_row_stride = a.row_stride,
                                        .a_depth_stride = a.column_stride,
                                        .b = b,
                                        .c = sums.data,
                                        .c_stride = sums.row_stride,
                                        .initial = initial.data,
                                        .initial_stride = initial.row_stride,
                                        .ahead = ahead,
                                        .ahead_count = ahead_count});
  if (plan->depth.parts == 1 && chunk->depth.end == plan->k) finish(runner, chunk, sums);
}

// `next`, if any, is the block that this worker will run afterwards.
static void run_block(const runner_t *runner, const piece_t *task, const piece_t *block,
                      const piece_t *next) {
  const glia_matmul_plan_t *plan = runner->plan;
  glia_panels_t b = panels_for(runner, runner->packed_b, block);
  pack_b(runner, b, block);

  glia_prefetch_t ahead[2] = {{0}};
  if (next) {
    ahead[1] = glia_prefetch_plan(b_of(plan, next), length(next->depth), length(next->columns),
                                  tile_count(runner, block));
  }
  for (int64_t row = block->rows.begin; row < block->rows.end;) {
    piece_t chunk = chunk_at(plan, block, row);
    row = chunk.rows.end;
    if (row < block->rows.end || next) {
      piece_t after = row < block->rows.end ? chunk_at(plan, block, row)
                                            : chunk_at(plan, next, next->rows.begin);
      ahead[0] = glia_prefetch_plan(a_of(plan, &after), length(after.rows), length(after.depth),
                                    tile_count(runner, &chunk));
    }
    run_chunk(runner, task, &chunk, b, ahead, GLIA_COUNT(ahead));
  }
}

static void run_thin_block(const runner_t *runner, const piece_t *task, const piece_t *block) {
  glia_matrix_t sums = sums_of(runner, task, block);
  glia_matrix_t a = prepare_a(runner, block);
  glia_thin_product_t thin = {.rows = length(block->rows),
                              .columns = length(block->columns),
                              .depth = length(block->depth),
                              .a = a.data,
                              .a_stride = a.row_stride,
                              .b = b_of(runner->plan, block),
                              .sums = sums.data,
                              .sums_stride = sums.row_stride};
  if (block->depth.begin == task->depth.begin) {
    size_t bytes = (size_t)glia_round_up(thin.columns, runner->kernels->lanes) * sizeof(float);
    for (int64_t row = 0; row < thin.rows; row++) {
      memset(thin.sums + row * thin.sums_stride, 0, bytes);
    }
  }
  runner->kernels->multiply_thin(&thin);
  if (runner->plan->depth.parts == 1 && block->depth.end == runner->plan->k) {
    finish(runner, block, sums);
  }
}

// A place in a worker's sequence of blocks.
typedef struct cursor {
  piece_t task, block;
  int64_t batch_end;
} cursor_t;

static bool start_task(const runner_t *runner, int64_t number, cursor_t *cursor) {
  const glia_matmul_plan_t *plan = runner->plan;
  piece_t *task = &cursor->task;
  task->columns = take_part(&number, plan->columns, plan->n);
  task->rows = take_part(&number, plan->rows, plan->m);
  task->depth = take_part(&number, plan->depth, plan->k);
  if (number >= plan->batches.parts) return false;
  task->depth_part = task->depth.begin / plan->depth.size;
  task->batch = number * plan->batches.size;
  cursor->batch_end = glia_min(task->batch + plan->batches.size, runner->product->batch);
  cursor->block = block_at(plan, task, task->depth.begin);
  return true;
}

// Moves to the next block of the same task, if there is one.
static bool advance(const glia_matmul_plan_t *plan, cursor_t *cursor) {
  int64_t depth = cursor->block.depth.end;
  if (depth == cursor->task.depth.end) {
    if (++cursor->task.batch == cursor->batch_end) return false;
    depth = cursor->task.depth.begin;
  }
  cursor->block = block_at(plan, &cursor->task, depth);
  return true;
}

// A worker's first task is the one with its own index: a small product then keeps each part of
// its operands in one core's cache from call to call, and needs no claim at all.
static void run_tasks(const runner_t *runner) {
  const glia_matmul_plan_t *plan = runner->plan;
  glia_worker_t *worker = runner->worker;
  int64_t tasks = plan->batches.parts * plan->rows.parts * plan->columns.parts * plan->depth.parts;
  cursor_t now;
  for (bool more = start_task(runner, worker->index, &now); more;) {
    cursor_t next = now;
    more = advance(plan, &next) ||
           (tasks > worker->count &&
            start_task(runner, worker->count + glia_worker_claim(worker), &next));
    if (plan->thin) {
      run_thin_block(runner, &now.task, &now.block);
    } else {
      run_block(runner, &now.task, &now.block, more ? &next.block : NULL);
    }
    now = next;
  }
}

// Packs slice `number` of the block of b. Returns false if there is no such slice.
static bool pack_slice(const runner_t *runner, const piece_t *block, float *memory,
                       int64_t number) {
  enum { SLICE = 64 };  // rows or columns, whichever are contiguous; whole panels on every ISA
  glia_panels_t b = panels_for(runner, memory, block);
  const glia_gemm_tile_t *tile = tile_of(runner->plan, block);
  piece_t slice = *block;
  bool by_rows = runner->plan->b.column_stride == 1 && !tile->is_fixed_point;
  glia_range_t *range = by_rows ? &slice.depth : &slice.columns;
  int64_t first = number * SLICE;
  if (first >= length(*range)) return false;
  range->begin += first;
  range->end = glia_min(range->begin + SLICE, range->end);
  b.data +=
      by_rows ? tile->packed_depth(first) * b.row_stride : first / tile->columns * b.panel_stride;
  pack_b(runner, b, &slice);
  return true;
}

// Chunks shrink towards the end of a shared block, so that the workers finish it together.
static int64_t shared_chunk_rows(const runner_t *runner, int64_t left) {
  const int64_t strip = runner->plan->tile->rows, least = 2 * strip;
  int64_t rows = left / (2L * runner->worker->count) / least * least;
  rows = glia_min(glia_max(rows, least), runner->plan->chunk_rows);
  return left < rows + strip && left <= runner->plan->chunk_rows ? left : rows;
}

// Runs the chunks that this worker claims, and counts all. Returns its first claim beyond them.
static int64_t run_shared_chunks(const runner_t *runner, const cursor_t *cursor, float *packed_b,
                                 int64_t *out_chunks) {
  glia_panels_t b = panels_for(runner, packed_b, &cursor->block);
  piece_t chunk = cursor->block;
  int64_t end = chunk.rows.end, number = 0, claimed = glia_worker_claim(runner->worker);
  for (; chunk.rows.begin < end; chunk.rows.begin = chunk.rows.end, number++) {
    chunk.rows.end = chunk.rows.begin + shared_chunk_rows(runner, end - chunk.rows.begin);
    if (number < claimed) continue;
    run_chunk(runner, &cursor->task, &chunk, b, NULL, 0);
    claimed = glia_worker_claim(runner->worker);
  }
  *out_chunks = number;
  return claimed;
}

// All workers go through all blocks. Between two barriers they claim first the chunks of one block
// and then the slices of the next, which is packed into the other of two buffers.
static void run_shared(const runner_t *runner, float *buffers[2]) {
  glia_worker_t *worker = runner->worker;
  cursor_t now;
  int64_t task = 0;
  bool more = start_task(runner, task, &now);
  int64_t chunks = 0, claimed = glia_worker_claim(worker);
  for (int side = 0; more; side = !side) {
    while (pack_slice(runner, &now.block, buffers[side], claimed - chunks)) {
      claimed = glia_worker_claim(worker);
    }
    glia_worker_barrier(worker);
    claimed = run_shared_chunks(runner, &now, buffers[side], &chunks);
    more = advance(runner->plan, &now) || start_task(runner, ++task, &now);
  }
}

// Adds up the parts of the depth, in their order, and finishes c.
static void reduce_partials(const runner_t *runner) {
  const glia_matmul_plan_t *plan = runner->plan;
  glia_matmul_cut_t rows = {plan->chunk_rows, glia_ceil_div(plan->m, plan->chunk_rows)};
  int64_t chunks = runner->product->batch * rows.parts * plan->columns.parts;
  glia_range_t share = glia_worker_share(runner->worker, chunks, 1);
  for (int64_t index = share.begin; index < share.end; index++) {
    piece_t chunk = {.batch = index};
    chunk.columns = take_part(&chunk.batch, plan->columns, plan->n);
    chunk.rows = take_part(&chunk.batch, rows, plan->m);
    glia_matrix_t total = partial_sums(runner, &chunk);
    for (chunk.depth_part = 1; chunk.depth_part < plan->depth.parts; chunk.depth_part++) {
      runner->kernels->store(total, total.data, total.row_stride, partial_sums(runner, &chunk),
                             length(chunk.rows), length(chunk.columns));
    }
    finish(runner, &chunk, total);
  }
}

// A large c may be newly mapped. Workers that have the same rows would reach each of its huge pages
// together, and all wait while one clears it. So each first touches the pages of its own rows.
static void touch_result(const glia_matmul_t *product, glia_worker_t *worker) {
  enum { LEAST_BYTES = 16 << 20, PAGE = 4096 };
  int64_t rows = product->batch * product->m,
          bytes = product->n * glia_dtype_size(product->c.dtype);
  if (worker->count < GLIA_MATMUL_MANY_WORKERS || rows * bytes < LEAST_BYTES || bytes < PAGE)
    return;
  glia_range_t own = glia_worker_share(worker, rows, 1);
  for (int64_t row = own.begin; row < own.end; row++) {
    glia_matmul_block_t block = {row / product->m, .rows.begin = row % product->m};
    volatile char *start = result_at(&product->c, &block).data;
    for (int64_t i = 0; i < bytes; i += PAGE) start[i] = start[i];
  }
  glia_worker_barrier(worker);
}

void glia_matmul_run(const glia_matmul_t *product, void *workspace, glia_worker_t *worker) {
  touch_result(product, worker);
  glia_matmul_plan_t plan = glia_matmul_plan(product, worker->count);
  int64_t floats = glia_matmul_worker_floats(&plan);
  runner_t runner = {product, &plan, glia_gemm_kernels(), .worker = worker};
  runner.packed_b = (float *)workspace + worker->index * floats;
  runner.packed_a = runner.packed_b + plan.b_floats;
  runner.sums = runner.packed_a + plan.a_floats;
  runner.turned = runner.sums + plan.sums_floats;
  runner.partials = (float *)workspace + worker->count * floats;
  if (plan.shared) {
    // The first two workers lend their room for b, and the first its room for sums that must last.
    float *first = workspace;
    if (plan.block_depth < plan.k) runner.sums = first + plan.b_floats + plan.a_floats;
    run_shared(&runner, (float *[]){first, first + floats});
    return;
  }
  run_tasks(&runner);
  if (plan.depth.parts > 1) {
    glia_worker_barrier(worker);
    reduce_partials(&runner);
  }
}
