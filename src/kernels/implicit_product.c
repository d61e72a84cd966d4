// Workers claim *tasks*: rectangles of c, whose sums gather in c or in the worker's scratch memory.
// A task walks the depth in blocks, as a matmul's does. Where c is too small to share out, the
// depth is cut as well, and the parts are added up afterwards in their order.
#include "kernels/implicit_product.h"

#include <string.h>

enum {
  BLOCK_DEPTH = 320,
  BLOCK_COLUMNS = 512,
  SUMS_FLOATS = 1 << 18,     // per worker
  PARTIAL_FLOATS = 1 << 22,  // in all
};

// Costs per element, in the time of one multiply-add of a tile.
enum { COST_A = 6, COST_B = 12, COST_PARTIAL = 16 };

// A dimension cut into `parts` parts of `size`; the last may be shorter.
typedef struct cut {
  int64_t size, parts;
} cut_t;

typedef struct plan {
  cut_t rows, columns, depth;
} plan_t;

static cut_t cut_into(int64_t total, int64_t parts, int64_t grain) {
  if (parts <= 1) return (cut_t){total, 1};
  int64_t size = glia_min(glia_round_up(glia_ceil_div(total, parts), grain), total);
  return (cut_t){size, glia_ceil_div(total, size)};
}

// Takes the last digit off `*number`, and returns that part of `total`.
static glia_range_t take_part(int64_t *number, cut_t cut, int64_t total) {
  int64_t begin = *number % cut.parts * cut.size;
  *number /= cut.parts;
  return (glia_range_t){begin, glia_min(begin + cut.size, total)};
}

static int64_t task_count(const glia_implicit_product_t *product, const plan_t *plan) {
  return product->batch * plan->rows.parts * plan->columns.parts * plan->depth.parts;
}

static int64_t partial_floats(const glia_implicit_product_t *product) {
  return product->batch * product->m * glia_scratch_stride(product->n);
}

static double estimate(const glia_implicit_product_t *product, const plan_t *plan, int workers) {
  double rows = (double)plan->rows.size, columns = (double)plan->columns.size;
  double task = (rows * columns + rows * COST_A + columns * COST_B) * (double)plan->depth.size;
  if (plan->depth.parts > 1) task += rows * columns * COST_PARTIAL;
  return task * (double)glia_ceil_div(task_count(product, plan), workers);
}

// Tries each way to cut the columns and the depth, with the rows cut to suit the workers.
static plan_t make_plan(const glia_implicit_product_t *product, int workers) {
  const glia_gemm_tile_t *tile = glia_gemm_kernels()->tiles;
  int64_t blocks = glia_ceil_div(product->n, BLOCK_COLUMNS);
  int64_t most_depth_parts =
      glia_min(product->k / BLOCK_DEPTH, PARTIAL_FLOATS / partial_floats(product));
  plan_t best = {{0, 1}, {0, 1}, {0, 1}};
  double best_time = __builtin_inf();
  for (int64_t finer = 1; finer <= workers; finer++) {
    for (int64_t parts = 1; parts == 1 || parts <= glia_min(most_depth_parts, workers / finer);
         parts++) {
      plan_t plan = {.rows.parts = 1,
                     .columns = cut_into(product->n, blocks * finer, tile->columns),
                     .depth = cut_into(product->k, parts, GLIA_LINE_FLOATS)};
      int64_t most_rows = SUMS_FLOATS / glia_scratch_stride(plan.columns.size);
      int64_t least = glia_ceil_div(product->m, most_rows / tile->rows * tile->rows);
      int64_t others = task_count(product, &plan);
      int64_t row_parts = glia_ceil_div(glia_round_up(least * others, workers), others);
      plan.rows = cut_into(product->m, row_parts, tile->rows);
      double time = estimate(product, &plan, workers);
      if (time < best_time) {
        best = plan;
        best_time = time;
      }
    }
  }
  return best;
}

// Each worker's scratch memory, in floats.
typedef struct room {
  int64_t a, b, sums;
} room_t;

static int64_t spare_stride(int64_t columns) {
  return glia_scratch_stride(columns + GLIA_LINE_FLOATS);
}

static room_t room_for(const glia_implicit_product_t *product) {
  int64_t depth = glia_min(product->k, BLOCK_DEPTH), columns = glia_min(product->n, BLOCK_COLUMNS);
  int64_t panel = glia_gemm_kernels()->panel;
  int64_t b = glia_max(glia_ceil_div(columns, panel) * glia_scratch_stride(panel * depth),
                       depth * spare_stride(columns));
  return (room_t){GLIA_PATCH_ROWS * spare_stride(depth), b,
                  glia_min(product->m * glia_scratch_stride(columns), SUMS_FLOATS)};
}

int64_t glia_implicit_product_workspace(const glia_implicit_product_t *product, int threads) {
  room_t room = room_for(product);
  int64_t parts = glia_min(threads, product->k / BLOCK_DEPTH);
  int64_t partials = glia_min(partial_floats(product), PARTIAL_FLOATS) * (parts > 1 ? parts : 0);
  int64_t floats = threads * (room.a + room.b + room.sums) + glia_min(partials, PARTIAL_FLOATS);
  return floats * (int64_t)sizeof(float);
}

typedef struct runner {
  const glia_implicit_product_t *product;
  const glia_gemm_kernels_t *kernels;
  plan_t plan;
  float *a, *b, *sums;
  float *partials;  // shared: [depth part][batch][m][n]
} runner_t;

static glia_matrix_t partial_sums(const runner_t *runner, int64_t part, glia_rectangle_t place) {
  const glia_implicit_product_t *product = runner->product;
  glia_matrix_t all = glia_matrix_of_floats(runner->partials, glia_scratch_stride(product->n));
  int64_t matrix = part * product->batch + place.batch;
  return glia_matrix_at(all, matrix * product->m + place.rows.begin, place.columns.begin);
}

// Passes a chunk of a over the packed block, in groups of panels that stay in cache.
static void multiply_chunk(const runner_t *runner, glia_block_product_t tiles) {
  int64_t panel = runner->kernels->panel, left = tiles.columns;
  int64_t most = glia_max(runner->kernels->group_floats / (panel * tiles.depth), 1) * panel;
  int64_t group = cut_into(left, glia_ceil_div(left, most), panel).size;
  for (;; left -= group) {
    tiles.columns = glia_min(left, group);
    runner->kernels->tiles->multiply(&tiles);
    if (left <= group) return;
    tiles.b.data += group / panel * tiles.b.panel_stride;
    tiles.c += group;
    if (tiles.initial) tiles.initial += group;
  }
}

// Sets the sums of `task` to the product over `depth`, or adds that to them.
static void run_block(const runner_t *runner, glia_rectangle_t task, glia_range_t depth,
                      glia_matrix_t sums, bool adds) {
  const glia_implicit_product_t *product = runner->product;
  int64_t panel = runner->kernels->panel, columns = glia_range_length(task.columns);
  int64_t steps = glia_range_length(depth);
  glia_panels_t a = {runner->a, spare_stride(steps), panel},
                b = {runner->b, panel, glia_scratch_stride(panel * steps)};
  if (product->b_is_plain) b = (glia_panels_t){runner->b, spare_stride(columns), panel};
  product->make_b(product->context, b, (glia_rectangle_t){task.batch, depth, task.columns});
  glia_rectangle_t chunk = task;
  for (; chunk.rows.begin < task.rows.end; chunk.rows.begin = chunk.rows.end) {
    chunk.rows.end = glia_min(chunk.rows.begin + GLIA_PATCH_ROWS, task.rows.end);
    product->make_a(product->context, a, (glia_rectangle_t){task.batch, chunk.rows, depth});
    glia_matrix_t c = glia_matrix_at(sums, chunk.rows.begin - task.rows.begin, 0);
    multiply_chunk(runner, (glia_block_product_t){.rows = glia_range_length(chunk.rows),
                                                  .columns = columns,
                                                  .depth = steps,
                                                  .a = a.data,
                                                  .a_row_stride = a.row_stride,
                                                  .a_depth_stride = 1,
                                                  .b = b,
                                                  .c = c.data,
                                                  .c_stride = c.row_stride,
                                                  .initial = adds ? c.data : NULL,
                                                  .initial_stride = c.row_stride});
    if (runner->plan.depth.parts == 1 && depth.end == product->k) {
      product->finish(product->context, c, chunk);
    }
  }
}

static void run_task(const runner_t *runner, int64_t number) {
  const glia_implicit_product_t *product = runner->product;
  const plan_t *plan = &runner->plan;
  glia_rectangle_t task;
  task.columns = take_part(&number, plan->columns, product->n);
  task.rows = take_part(&number, plan->rows, product->m);
  int64_t part = number % plan->depth.parts;
  glia_range_t depth = take_part(&number, plan->depth, product->k);
  task.batch = number;
  glia_matrix_t sums = glia_matrix_of_floats(runner->sums, glia_scratch_stride(plan->columns.size));
  if (product->k == 0) {
    memset(sums.data, 0, (size_t)(glia_range_length(task.rows) * sums.row_stride) * sizeof(float));
    product->finish(product->context, sums, task);
    return;
  }
  if (plan->depth.parts > 1) {
    sums = partial_sums(runner, part, task);
  } else if (product->c.data && product->c.dtype == GLIA_F32) {
    sums = glia_matrix_at(product->c, task.rows.begin,
                          task.batch * product->c_batch_stride + task.columns.begin);
  }
  int64_t total = glia_range_length(depth);
  int64_t size = cut_into(total, glia_ceil_div(total, BLOCK_DEPTH), GLIA_LINE_FLOATS).size;
  for (int64_t begin = depth.begin; begin < depth.end; begin += size) {
    glia_range_t block = {begin, glia_min(begin + size, depth.end)};
    run_block(runner, task, block, sums, begin > depth.begin);
  }
}

static void add_partials(const runner_t *runner, const glia_worker_t *worker) {
  const glia_implicit_product_t *product = runner->product;
  glia_range_t share = glia_worker_share(worker, product->batch * product->m, 1);
  for (int64_t index = share.begin; index < share.end; index++) {
    int64_t row = index % product->m;
    glia_rectangle_t place = {index / product->m, {row, row + 1}, {0, product->n}};
    glia_matrix_t total = partial_sums(runner, 0, place);
    for (int64_t part = 1; part < runner->plan.depth.parts; part++) {
      runner->kernels->store(total, total.data, total.row_stride, partial_sums(runner, part, place),
                             1, product->n);
    }
    product->finish(product->context, total, place);
  }
}

void glia_implicit_product_run(const glia_implicit_product_t *product, void *workspace,
                               glia_worker_t *worker) {
  room_t room = room_for(product);
  int64_t floats = room.a + room.b + room.sums;
  runner_t runner = {product, glia_gemm_kernels(), make_plan(product, worker->count),
                     .a = (float *)workspace + worker->index * floats,
                     .partials = (float *)workspace + worker->count * floats};
  runner.b = runner.a + room.a;
  runner.sums = runner.b + room.b;
  int64_t tasks = task_count(product, &runner.plan);
  for (int64_t task = worker->index; task < tasks;
       task = worker->count + glia_worker_claim(worker)) {
    run_task(&runner, task);
  }
  if (runner.plan.depth.parts > 1) {
    glia_worker_barrier(worker);
    add_partials(&runner, worker);
  }
}
