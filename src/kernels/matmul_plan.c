// Plans a matrix product by estimating its time. For each way round, it starts from the largest
// blocks that the caches allow, and cuts further for as long as the workers gain more from the
// better balance than they lose to packing the same data again. It also tries sharing the blocks.
#include "kernels/matmul_plan.h"

enum {
  THIN_ROWS = 8,
  THIN_RUN = 8192,  // elements of b read in one run; memory is much faster with long ones
  THIN_SUMS_FLOATS = 1 << 15,
  FEW_ROWS = 128,
  FEW_COLUMNS = 256,
  CHUNK_ROWS = 48,  // whole strips of every tile
  BLOCK_DEPTH = 256,
  BLOCK_COLUMNS = 1024,
  MOST_BLOCK_DEPTH = 1024,
  // Per worker: whole chunks of a widest block, enough for 512 rows. With room for just under a
  // power of two, the usual sizes would be cut once more, and b packed once more.
  MOST_SUMS_FLOATS = 11 * CHUNK_ROWS * (BLOCK_COLUMNS + GLIA_LINE_FLOATS),
  MOST_PARTIAL_FLOATS = 1 << 21,  // in all
  LEAST_PART_DEPTH = 128,
  LEAST_FIXED_SIZE = 128,   // of m, n and k; below it, rounding costs about what it saves
  LEAST_RAGGED_DEPTH = 64,  // of those that a tile's step does not divide, which pays for one more
                            // pass over the sums
  LEAST_SHARED_ROWS = 96,   // per worker
};

// Costs, in the time of one multiply-add of a tile. The first ones are per element.
enum {
  COST_READ = 1,
  COST_COPY = 6,
  COST_TRANSPOSE = 10,
  COST_TURN = 24,  // of c when flipped
  COST_GATHER = 40,
  COST_ROUND = 8,  // to fixed point
  COST_BLOCK = 2000,
  COST_TASK = 3000,
  COST_BARRIER = 20000,
  TAIL_ROWS = 3,  // the time that each worker loses at the end of a shared block
};

// Workers run at uneven speeds, so the last one ends about this share of a task late.
static const double straggle = 0.1;

// A stride along a dimension of size 1 means nothing, so it may as well be the convenient one.
static glia_matrix_t first_matrix(const glia_operand_t *operand, int64_t rows, int64_t columns) {
  glia_matrix_t matrix = {operand->data, operand->dtype, operand->stride[1], operand->stride[2]};
  if (rows == 1) matrix.row_stride = matrix.column_stride == 1 ? 0 : 1;
  if (columns == 1) matrix.column_stride = matrix.row_stride == 1 ? 0 : 1;
  return matrix;
}

static glia_matmul_cut_t cut_into(int64_t total, int64_t parts, int64_t grain) {
  if (parts == 1) return (glia_matmul_cut_t){total, 1};
  int64_t size = glia_min(glia_round_up(glia_ceil_div(total, parts), grain), total);
  return (glia_matmul_cut_t){size, glia_ceil_div(total, size)};
}

// Even parts of at most `most`, which is first rounded down to the grain.
static glia_matmul_cut_t cut_at(int64_t total, int64_t most, int64_t grain) {
  if (total <= most) return (glia_matmul_cut_t){total, 1};
  return cut_into(total, glia_ceil_div(total, glia_max(most / grain, 1) * grain), grain);
}

// The next finer cut, or the same one if there is none.
static glia_matmul_cut_t cut_finer(glia_matmul_cut_t cut, int64_t total, int64_t grain) {
  if (cut.size <= grain) return cut;
  glia_matmul_cut_t finer = cut_into(total, cut.parts + 1 + cut.parts / 8, grain);
  return finer.parts > cut.parts ? finer : cut_at(total, cut.size - 1, grain);
}

static bool tiles_can_write_c(const glia_matmul_t *product) {
  const glia_operand_t *bias = &product->bias;
  return product->c.dtype == GLIA_F32 &&
         (!bias->data || (bias->dtype == GLIA_F32 && (bias->stride[2] == 1 || product->n == 1)));
}

static bool can_pack(const glia_gemm_tile_t *tile, glia_matrix_t matrix) {
  return tile->input == GLIA_F32 ||
         (matrix.dtype == tile->input && (matrix.row_stride == 1 || matrix.column_stride == 1));
}

static bool suits(const glia_gemm_tile_t *tile, const glia_matmul_t *product,
                  const glia_matmul_plan_t *plan) {
  bool is_large = glia_min(glia_min(plan->m, plan->n), plan->k) >= LEAST_FIXED_SIZE;
  if (tile->is_fixed_point && !(product->may_trade_accuracy && is_large)) return false;
  return can_pack(tile, plan->a) && can_pack(tile, plan->b) &&
         (plan->k % tile->depth_step == 0 || plan->k > LEAST_RAGGED_DEPTH) &&
         (!tile->runs_here || tile->runs_here());
}

static const glia_gemm_tile_t *fastest_tile(const glia_matmul_t *product,
                                            const glia_matmul_plan_t *plan,
                                            const glia_gemm_kernels_t *kernels) {
  const glia_gemm_tile_t *best = kernels->tiles;
  for (const glia_gemm_tile_t *tile = best + 1; tile < kernels->tiles + kernels->tile_count;
       tile++) {
    if (tile->cost < best->cost && suits(tile, product, plan)) best = tile;
  }
  return best;
}

static void choose_tiled_blocks(glia_matmul_plan_t *plan, const glia_gemm_kernels_t *kernels) {
  const glia_gemm_tile_t *tile = plan->tile;
  bool few_rows = plan->m <= FEW_ROWS && plan->b.column_stride == 1;
  if (plan->a.column_stride == 1) {
    // A copy costs less than the cache conflicts of rows far apart, if it is used often enough.
    bool copies = plan->a.dtype != GLIA_F32 || (plan->n > FEW_COLUMNS && !few_rows);
    plan->access = copies ? GLIA_MATMUL_ROWS : GLIA_MATMUL_IN_PLACE;
  } else {
    plan->access = plan->a.row_stride == 1 ? GLIA_MATMUL_STRIPS : GLIA_MATMUL_ROWS;
  }

  int64_t floats = BLOCK_DEPTH * BLOCK_COLUMNS, depth = BLOCK_DEPTH;
  if (few_rows) {
    // Packing b is much of the work, so its block is wide, to read long runs, and stays close.
    floats = 2 * kernels->group_floats;
    depth = glia_min(floats / glia_min(plan->n, BLOCK_COLUMNS), depth);
  } else if (plan->access != GLIA_MATMUL_STRIPS) {
    // A narrow b leaves room for a deeper block, which reads longer runs of a.
    depth = glia_max(depth, glia_min(floats / plan->n, MOST_BLOCK_DEPTH));
  }
  int64_t per_float = tile->depth_step;
  plan->block_depth =
      cut_at(plan->k - plan->k % per_float, depth * per_float, GLIA_LINE_FLOATS * per_float).size;
  depth = plan->block_depth / per_float;
  int64_t columns = glia_min(floats / depth, BLOCK_COLUMNS);
  plan->columns = cut_at(plan->n, columns, tile->columns);
  plan->group_panels = glia_max(kernels->group_floats / (depth * tile->columns), 1);
}

// The tiles read only the integers, two to a float.
static void choose_fixed_blocks(glia_matmul_plan_t *plan, const glia_gemm_kernels_t *kernels) {
  plan->access = GLIA_MATMUL_ROWS;
  plan->block_depth = cut_at(plan->k, BLOCK_DEPTH, 2 * kernels->lanes).size;
  plan->columns = cut_at(plan->n, BLOCK_COLUMNS, plan->tile->columns);
  plan->group_panels = 2 * kernels->group_floats / (plan->block_depth * plan->tile->columns);
}

// The plan with the fewest tasks. No finer one needs more scratch memory.
static glia_matmul_plan_t coarsest_plan(const glia_matmul_t *product, bool flipped) {
  const glia_gemm_kernels_t *kernels = glia_gemm_kernels();
  glia_matrix_t a = first_matrix(&product->a, product->m, product->k);
  glia_matrix_t b = first_matrix(&product->b, product->k, product->n);
  glia_matmul_plan_t plan = {
      .flipped = flipped,
      .m = flipped ? product->n : product->m,
      .n = flipped ? product->m : product->n,
      .k = product->k,
      .a = flipped ? glia_matrix_transposed(b) : a,
      .b = flipped ? glia_matrix_transposed(a) : b,
      .a_batch_stride = flipped ? product->b.stride[0] : product->a.stride[0],
      .b_batch_stride = flipped ? product->a.stride[0] : product->b.stride[0],
      .tile = kernels->tiles,
      .batches = {product->batch, 1},
      .depth = {product->k, 1},
  };
  plan.rows = (glia_matmul_cut_t){plan.m, 1};
  bool streams = plan.b.column_stride == 1 || (plan.b.row_stride == 1 && plan.k >= kernels->panel);
  plan.thin = plan.m <= THIN_ROWS && streams;
  plan.staged = plan.thin || flipped || !tiles_can_write_c(product);
  if (plan.thin) {
    plan.access = GLIA_MATMUL_ROWS;
    plan.chunk_rows = plan.m;
    plan.block_depth = cut_at(plan.k, THIN_RUN, GLIA_LINE_FLOATS).size;
    plan.columns = cut_at(plan.n, glia_min(THIN_SUMS_FLOATS / plan.m, THIN_RUN), kernels->panel);
  } else {
    plan.tile = fastest_tile(product, &plan, kernels);
    plan.chunk_rows = CHUNK_ROWS;
    (plan.tile->is_fixed_point ? choose_fixed_blocks : choose_tiled_blocks)(&plan, kernels);
    if (plan.staged && plan.block_depth < plan.k) {
      plan.rows =
          cut_at(plan.m, MOST_SUMS_FLOATS / glia_scratch_stride(plan.columns.size), CHUNK_ROWS);
    }
  }

  int64_t chunk = glia_min(plan.chunk_rows, plan.m), columns = plan.columns.size;
  const glia_gemm_tile_t *tile = plan.tile;
  int64_t depth = tile->packed_depth(plan.block_depth);
  if (!plan.thin) {
    plan.b_floats = glia_round_up(glia_round_up(columns, tile->columns) * depth, GLIA_LINE_FLOATS);
  }
  if (plan.access == GLIA_MATMUL_ROWS) {
    plan.a_floats = glia_round_up(chunk, tile->rows) * glia_scratch_stride(depth);
  } else if (plan.access == GLIA_MATMUL_STRIPS) {
    plan.a_floats = glia_ceil_div(chunk, tile->rows) * glia_strip_stride(tile->rows, depth);
  }
  if (plan.staged) {
    int64_t rows = plan.block_depth < plan.k ? plan.rows.size : chunk;
    plan.sums_floats = rows * glia_scratch_stride(columns);
  }
  if (flipped) plan.turned_floats = columns * glia_scratch_stride(chunk);
  return plan;
}

static int64_t partial_floats(const glia_matmul_t *product, const glia_matmul_plan_t *plan) {
  return product->batch * plan->m * glia_scratch_stride(plan->n);
}

static int64_t most_depth_parts(const glia_matmul_t *product, const glia_matmul_plan_t *plan,
                                int workers) {
  int64_t fit = MOST_PARTIAL_FLOATS / partial_floats(product, plan);
  return glia_min(glia_min(workers, fit), plan->k / LEAST_PART_DEPTH);
}

static double packing_cost(glia_matrix_t matrix) {
  if (matrix.column_stride == 1) return COST_COPY;
  return matrix.row_stride == 1 ? COST_TRANSPOSE : COST_GATHER;
}

static double task_cost(const glia_matmul_plan_t *plan, int64_t lanes) {
  double rows = (double)plan->rows.size;
  double depth = (double)plan->depth.size * plan->tile->cost;
  double columns = (double)((plan->columns.size + lanes - 1) & -lanes);
  double per_a = plan->access == GLIA_MATMUL_IN_PLACE ? COST_READ : packing_cost(plan->a);
  double per_b = packing_cost(plan->b);
  double per_c = plan->flipped ? COST_TURN : plan->staged ? COST_COPY : 0;
  if (plan->thin) {
    per_b = COST_READ;
    if (plan->b.column_stride != 1) columns = (double)plan->columns.size;
  }
  double one = rows * columns * (depth + per_c) + (rows * per_a + columns * per_b) * depth;
  if (plan->tile->is_fixed_point) one += (rows + columns) * (double)plan->depth.size * COST_ROUND;
  return (one + COST_BLOCK) * (double)plan->batches.size + COST_TASK;
}

typedef struct estimate {
  double work;  // of all workers together
  double time;
} estimate_t;

static estimate_t estimate(const glia_matmul_plan_t *plan, int workers) {
  int64_t tasks = plan->batches.parts * plan->rows.parts * plan->columns.parts * plan->depth.parts;
  double task = task_cost(plan, glia_gemm_kernels()->lanes), reduction = 0;
  if (plan->depth.parts > 1) {
    int64_t sums = plan->batches.parts * plan->batches.size * plan->m * plan->n * plan->depth.parts;
    reduction = (double)sums * COST_GATHER + (double)workers * COST_BARRIER;
  }
  double rounds = (double)glia_ceil_div(tasks, workers) + (workers > 1 ? straggle : 0);
  return (estimate_t){task * (double)tasks + reduction, task * rounds + reduction / workers};
}

// For `plan` at its coarsest. Each block ends in a barrier, after some short chunks.
static double shared_time(const glia_matmul_plan_t *plan, int workers) {
  int64_t blocks = plan->batches.size * plan->rows.parts * plan->columns.parts *
                   glia_ceil_div(plan->k, plan->block_depth);
  double tail = (double)(TAIL_ROWS * plan->block_depth * plan->columns.size) * plan->tile->cost;
  return estimate(plan, 1).work / workers + (double)blocks * (COST_BARRIER + tail);
}

// Improves `*best` with ever finer cuts of `plan`, each time going on from the least wasteful.
static void search(const glia_matmul_t *product, glia_matmul_plan_t plan, int workers,
                   glia_matmul_plan_t *best, double *best_time) {
  glia_matmul_cut_t *cuts[] = {&plan.batches, &plan.columns, &plan.rows, &plan.depth};
  const int64_t totals[] = {product->batch, plan.n, plan.m, plan.k};
  const int64_t grains[] = {1, plan.tile->columns, GLIA_LINE_FLOATS, GLIA_LINE_FLOATS};
  int64_t most_parts = most_depth_parts(product, &plan, workers);
  estimate_t current = estimate(&plan, workers);
  if (current.time < *best_time) {
    *best = plan;
    *best_time = current.time;
  }
  if (workers > 1 && !plan.thin && plan.rows.size >= workers * LEAST_SHARED_ROWS) {
    double time = shared_time(&plan, workers);
    if (time < *best_time) {
      *best = plan;
      best->shared = true;
      *best_time = time;
    }
  }
  // Finer cuts only add work, so the search ends when even a perfect balance would gain little.
  while (current.work / workers < 0.995 * *best_time) {
    int chosen = -1;
    glia_matmul_cut_t chosen_cut = {0};
    for (int i = 0; i < GLIA_COUNT(cuts); i++) {
      glia_matmul_cut_t before = *cuts[i], finer = cut_finer(before, totals[i], grains[i]);
      if (finer.parts == before.parts) continue;
      if (cuts[i] == &plan.depth && finer.parts > most_parts) continue;
      *cuts[i] = finer;
      estimate_t candidate = estimate(&plan, workers);
      if (candidate.time < *best_time) {
        *best = plan;
        *best_time = candidate.time;
      }
      if (chosen < 0 || candidate.work < current.work) {
        chosen = i;
        chosen_cut = finer;
        current = candidate;
      }
      *cuts[i] = before;
    }
    if (chosen < 0) break;
    *cuts[chosen] = chosen_cut;
  }
}

// That search follows one path, which for many workers passes by the grids that give each exactly
// one task. Those pack least, so they are tried too.
static void try_grids(glia_matmul_plan_t plan, int workers, glia_matmul_plan_t *best,
                      double *best_time) {
  const glia_matmul_cut_t most_rows = plan.rows, most_columns = plan.columns;
  for (int64_t parts = most_columns.parts; parts <= workers && !plan.thin; parts++) {
    plan.columns = cut_into(plan.n, parts, plan.tile->columns);
    plan.rows = cut_into(plan.m, workers / parts, GLIA_LINE_FLOATS);
    if (plan.rows.size > most_rows.size || plan.columns.size > most_columns.size) continue;
    double time = estimate(&plan, workers).time;
    if (time >= *best_time) continue;
    *best = plan;
    *best_time = time;
  }
}

glia_matmul_plan_t glia_matmul_plan(const glia_matmul_t *product, int workers) {
  glia_matmul_plan_t best = {0};
  double best_time = __builtin_inf();
  for (int flipped = 0; flipped < 2; flipped++) {
    glia_matmul_plan_t coarsest = coarsest_plan(product, flipped);
    search(product, coarsest, workers, &best, &best_time);
    if (workers >= GLIA_MATMUL_MANY_WORKERS) try_grids(coarsest, workers, &best, &best_time);
  }
  return best;
}

int64_t glia_matmul_workspace(const glia_matmul_t *product, int threads) {
  int64_t floats = 0;
  for (int flipped = 0; flipped < 2; flipped++) {
    glia_matmul_plan_t plan = coarsest_plan(product, flipped);
    int64_t parts = most_depth_parts(product, &plan, threads);
    int64_t partials = parts > 1 ? parts * partial_floats(product, &plan) : 0;
    floats = glia_max(floats, threads * glia_matmul_worker_floats(&plan) + partials);
  }
  return floats * (int64_t)sizeof(float);
}

int64_t glia_matmul_most_solo_workspace(void) {
  int64_t b = (int64_t)BLOCK_DEPTH * BLOCK_COLUMNS + MOST_BLOCK_DEPTH * glia_gemm_kernels()->panel;
  int64_t a = glia_max(CHUNK_ROWS * glia_scratch_stride(MOST_BLOCK_DEPTH),
                       THIN_ROWS * glia_scratch_stride(THIN_RUN));
  int64_t turned = glia_max(BLOCK_COLUMNS * glia_scratch_stride(CHUNK_ROWS),
                            THIN_RUN * glia_scratch_stride(THIN_ROWS));
  return (b + a + MOST_SUMS_FLOATS + turned) * (int64_t)sizeof(float);
}
