// Runs a MAP: deals its tiles out to the workers, and carries out its reduction.
#include <math.h>

#include "executor/lookahead.h"

// An odometer over the tiles, along some of the dimensions.
typedef struct walk {
  int count;
  int dims[GLIA_MAX_DIMS];
  int64_t total;
} walk_t;

static int64_t tile_extent(const glia_tiles_t *tiles, int d) {
  if (d == tiles->ndim - 1) return tiles->columns;
  return d == tiles->ndim - 2 ? tiles->rows : 1;
}

// What is left of a tile's extent at the edge.
static int64_t extent_at(const glia_tiles_t *tiles, const int64_t *position, int d) {
  return glia_min(tile_extent(tiles, d), tiles->shape[d] - position[d]);
}

static void walk_add(walk_t *walk, const glia_tiles_t *tiles, int d) {
  walk->dims[walk->count++] = d;
  walk->total *= glia_ceil_div(tiles->shape[d], tile_extent(tiles, d));
}

static void walk_seek(const walk_t *walk, const glia_tiles_t *tiles, int64_t tile,
                      int64_t *position) {
  for (int i = walk->count - 1; i >= 0; i--) {
    int d = walk->dims[i];
    position[d] = 0;
    if (tile == 0) continue;
    int64_t extent = tile_extent(tiles, d), along = glia_ceil_div(tiles->shape[d], extent);
    position[d] = tile % along * extent;
    tile /= along;
  }
}

static void walk_next(const walk_t *walk, const glia_tiles_t *tiles, int64_t *position) {
  for (int i = walk->count - 1; i >= 0; i--) {
    int d = walk->dims[i];
    position[d] += tile_extent(tiles, d);
    if (position[d] < tiles->shape[d]) return;
    position[d] = 0;
  }
}

// A place in a walk over all tiles. `ahead` is a tile further on, for prefetching.
typedef struct cursor {
  const walk_t *walk;
  int64_t position[GLIA_MAX_DIMS], ahead[GLIA_MAX_DIMS];
} cursor_t;

static cursor_t cursor_at(const walk_t *walk, const int64_t *position) {
  cursor_t cursor = {.walk = walk};
  memcpy(cursor.position, position, sizeof cursor.position);
  memcpy(cursor.ahead, position, sizeof cursor.ahead);
  return cursor;
}

// Runs the cursor's tile, and moves on.
static inline void run_tile(glia_tile_state_t *state, const glia_tiles_t *tiles, cursor_t *cursor) {
  if (tiles->streams) {
    walk_next(cursor->walk, tiles, cursor->ahead);
    glia_lookahead_aim(state, tiles, cursor->ahead);
  }
  glia_tiles_run(state, cursor->position, extent_at(tiles, cursor->position, tiles->ndim - 2),
                 extent_at(tiles, cursor->position, tiles->ndim - 1));
  walk_next(cursor->walk, tiles, cursor->position);
}

// A *group* is the tiles that reduce into the same elements. They are combined position by position
// in a tile-shaped accumulator, which is collapsed once at the end.
typedef struct reducer {
  glia_tile_state_t *state;
  const glia_tiles_t *tiles;
  const glia_node_t *node;
  glia_dtype_t lane;
  glia_function_fn *combine;
  walk_t groups, members, all;
  int64_t position[GLIA_MAX_DIMS];  // of the current group
} reducer_t;

enum { ACCUMULATOR, WIDE_ACCUMULATOR, WIDENED, RESULT };

// Float32 sums move on to float64 this often, so that their error does not grow with their length.
// A transposed tile has shorter rows, so more of a row's sum is taken tile by tile.
enum { TILES_PER_FLOAT_SUM = 32, TRANSPOSED_TILES_PER_FLOAT_SUM = 8 };

static char *spare(const reducer_t *r, const char *registers, int which) {
  return (char *)registers + r->tiles->spare + which * r->tiles->register_bytes;
}

// Combines `count` values into an accumulator of which `*filled` are set.
static void absorb(glia_function_fn *combine, glia_dtype_t lane, char *accumulator, int64_t *filled,
                   const char *values, int64_t count) {
  int64_t size = glia_dtype_size(lane), shared = glia_min(count, *filled);
  if (shared > 0) combine(accumulator, accumulator, values, NULL, shared);
  if (count > shared) {
    memcpy(accumulator + shared * size, values + shared * size, (size_t)((count - shared) * size));
    *filled = count;
  }
}

// The value that leaves any other as it is.
static glia_number_t identity_of(glia_function_t function, glia_dtype_t lane) {
  bool is_real = lane == GLIA_F32 || lane == GLIA_F64;
  switch (function) {
    case GLIA_FN_ADD: return is_real ? (glia_number_t){.real = -0.0} : (glia_number_t){0};
    case GLIA_FN_MUL: return is_real ? (glia_number_t){.real = 1} : (glia_number_t){1};
    case GLIA_FN_MIN:
      return is_real ? (glia_number_t){.real = INFINITY} : (glia_number_t){INT64_MAX};
    default:
      if (lane == GLIA_BOOL) return (glia_number_t){0};
      return is_real ? (glia_number_t){.real = -INFINITY} : (glia_number_t){INT64_MIN};
  }
}

// The values of the tile that has just run, in rows of `width`. A narrower tile is padded.
static const char *values_of_tile(const reducer_t *r, int64_t width, int64_t *out_count) {
  const glia_tile_state_t *state = r->state;
  const char *values = state->values[r->node->arg[0]];
  *out_count = state->rows == 1 ? state->columns : state->rows * width;
  if (state->rows == 1 || state->columns == width) return values;
  char *padded = spare(r, state->registers, RESULT);
  glia_tiles_fill(padded, r->lane, identity_of(r->node->function, r->lane), *out_count);
  glia_primitives()->store[r->lane](padded, values,
                                    &(glia_tile_layout_t){state->rows, state->columns, width, 1});
  return padded;
}

// Reduces some members of the current group into the accumulator. Returns how much of it is set.
static int64_t accumulate(reducer_t *r, glia_range_t members) {
  const glia_primitives_t *primitives = glia_primitives();
  const char *registers = r->state->registers;
  char *accumulator = spare(r, registers, ACCUMULATOR),
       *wide = spare(r, registers, WIDE_ACCUMULATOR);
  int64_t period = r->tiles->transposed ? TRANSPOSED_TILES_PER_FLOAT_SUM : TILES_PER_FLOAT_SUM;
  bool widens = r->lane == GLIA_F32 && r->node->function == GLIA_FN_ADD &&
                members.end - members.begin > period;
  int64_t filled = 0, wide_filled = 0;
  int64_t width = extent_at(r->tiles, r->position, r->tiles->ndim - 1);
  cursor_t cursor = cursor_at(&r->all, r->position);
  if (members.begin > 0) {
    walk_seek(&r->members, r->tiles, members.begin, cursor.position);
    walk_seek(&r->members, r->tiles, members.begin, cursor.ahead);
  }
  for (int64_t m = members.begin, count; m < members.end; m++) {
    run_tile(r->state, r->tiles, &cursor);
    const char *values = values_of_tile(r, width, &count);
    absorb(r->combine, r->lane, accumulator, &filled, values, count);
    if (widens && ((members.end - 1 - m) & (period - 1)) == 0) {
      char *widened = spare(r, registers, WIDENED);
      primitives->cast[GLIA_F32][GLIA_F64](widened, accumulator, NULL, NULL, filled);
      absorb(primitives->function[GLIA_FN_ADD][GLIA_F64], GLIA_F64, wide, &wide_filled, widened,
             filled);
      filled = 0;
    }
  }
  if (!widens) return filled;
  primitives->cast[GLIA_F64][GLIA_F32](accumulator, wide, NULL, NULL, wide_filled);
  return wide_filled;
}

// Collapses the full accumulator along the reduced ones of its two dimensions, and stores it.
static void finish_group(const reducer_t *r) {
  const glia_primitives_t *primitives = glia_primitives();
  const glia_tiles_t *tiles = r->tiles;
  const glia_tile_view_t *view = &tiles->views[r->node->ref];
  int last = tiles->ndim - 1;
  glia_tile_layout_t layout = {extent_at(tiles, r->position, last - 1),
                               extent_at(tiles, r->position, last), view->stride[last - 1],
                               view->stride[last]};
  int64_t size = glia_dtype_size(r->lane), row_bytes = layout.columns * size;
  char *values = spare(r, r->state->registers, ACCUMULATOR);
  while (layout.row_stride == 0 && layout.rows > 1) {
    int64_t half = layout.rows / 2;
    layout.rows -= half;
    r->combine(values, values, values + layout.rows * row_bytes, NULL, half * layout.columns);
  }
  if (layout.column_stride == 0 && layout.columns > 1) {
    char *folded = spare(r, r->state->registers, RESULT);
    for (int64_t row = 0; row < layout.rows; row++) {
      primitives->fold[r->node->function][r->lane](folded + row * size, values + row * row_bytes,
                                                   layout.columns);
    }
    values = folded;
    layout = (glia_tile_layout_t){1, layout.rows, 0, layout.row_stride};
  }
  if (r->state->job->skipped >> r->node->ref & 1) return;
  int64_t offset = glia_tiles_offset(tiles, r->node->ref, r->position);
  primitives->store[r->node->dtype](r->state->data[r->node->ref] + offset * view->element_bytes,
                                    values, &layout);
}

// With too few groups to go round, the workers split each one, and the first gathers their parts.
static void reduce_together(reducer_t *r, glia_worker_t *worker) {
  const glia_job_t *job = r->state->job;
  for (int64_t g = 0; g < r->groups.total; g++) {
    int64_t filled = accumulate(r, glia_worker_share(worker, r->members.total, 1));
    memcpy(spare(r, r->state->registers, WIDENED), &filled, sizeof filled);
    glia_worker_barrier(worker);
    for (int w = 1; w < worker->count && worker->index == 0; w++) {
      const char *registers = job->scratch + w * job->scratch_bytes;
      int64_t count;
      memcpy(&count, spare(r, registers, WIDENED), sizeof count);
      absorb(r->combine, r->lane, spare(r, r->state->registers, ACCUMULATOR), &filled,
             spare(r, registers, ACCUMULATOR), count);
    }
    if (worker->index == 0) finish_group(r);
    glia_worker_barrier(worker);
    walk_next(&r->groups, r->tiles, r->position);
  }
}

static void reduce(glia_tile_state_t *state, const glia_node_t *node, glia_worker_t *worker) {
  const glia_tiles_t *tiles = state->job->task->tiles;
  glia_dtype_t lane = glia_dtype_lane(node->dtype);
  reducer_t r = {.state = state,
                 .tiles = tiles,
                 .node = node,
                 .lane = lane,
                 .combine = glia_primitives()->function[node->function][lane],
                 .groups.total = 1,
                 .members.total = 1};
  for (int d = 0; d < tiles->ndim; d++) {
    walk_add(tiles->views[node->ref].stride[d] == 0 ? &r.members : &r.groups, tiles, d);
  }
  r.all = r.groups;
  for (int i = 0; i < r.members.count; i++) walk_add(&r.all, tiles, r.members.dims[i]);
  if (r.groups.total % worker->count != 0 && r.groups.total < (int64_t)4 * worker->count &&
      r.members.total > r.groups.total) {
    reduce_together(&r, worker);
    return;
  }
  glia_range_t share = glia_worker_share(worker, r.groups.total, 1);
  walk_seek(&r.groups, tiles, share.begin, r.position);
  for (int64_t g = share.begin; g < share.end; g++) {
    accumulate(&r, (glia_range_t){0, r.members.total});
    finish_group(&r);
    walk_next(&r.groups, tiles, r.position);
  }
}

void glia_run_map(const glia_job_t *job, glia_worker_t *worker) {
  const glia_tiles_t *tiles = job->task->tiles;
  const glia_node_t *reduction = glia_find_reduction(job->task->instruction);
  glia_tile_state_t state;
  glia_tiles_begin(&state, job, worker->index);
  if (reduction) {
    reduce(&state, reduction, worker);
    return;
  }
  walk_t walk = {.total = 1};
  for (int d = 0; d < tiles->ndim; d++) walk_add(&walk, tiles, d);
  glia_range_t share = glia_worker_share(worker, walk.total, 1);
  int64_t position[GLIA_MAX_DIMS] = {0};
  walk_seek(&walk, tiles, share.begin, position);
  cursor_t cursor = cursor_at(&walk, position);
  for (int64_t t = share.begin; t < share.end; t++) run_tile(&state, tiles, &cursor);
}
