#include "executor/tiles.h"

#include "executor/lookahead.h"

enum { NO_VIEW = 255 };
enum { TILE = 512, TRANSPOSED_TILE = 1024, TRANSPOSED_COLUMNS = 64, COLUMN_GRAIN = 32 };

typedef enum op_kind { OP_SCALAR, OP_POSITIONS, OP_LOAD, OP_CALL, OP_STORE } op_kind_t;

typedef struct glia_tile_op {
  uint8_t kind, node, arg[3];
  uint8_t view;  // what it loads or stores; for a call, the output that it may write directly
  uint8_t lane;
  bool direct;     // a load whose view may serve as its register
  bool held;       // a load of a broadcast view, whose register is its own
  bool broadcast;  // a uniform value that tiles need
  int32_t scalar;
  int32_t lines_end;  // the next tile's lines up to here are prefetched before it runs
  int32_t home;       // its register, as an offset in the scratch memory
  union {
    glia_load_fn *load;
    glia_store_fn *store;
    glia_function_fn *call;
  };
} op_t;

// ---- Building ----

typedef struct builder {
  const glia_instruction_t *instruction;
  glia_tiles_t *tiles;
  bool uniform[GLIA_MAX_NODES];
  int last_use[GLIA_MAX_NODES];  // the last varying node to read each; node_count for a write
  int32_t homes[GLIA_MAX_NODES];
  int32_t free_homes[GLIA_MAX_NODES];
  int free_count;
  int64_t register_bytes;
} builder_t;

static void choose_tile(glia_tiles_t *tiles, const glia_instruction_t *instruction) {
  int last = tiles->ndim - 1;
  bool transposed = false;
  for (int k = 0; k < instruction->view_count && instruction->opcode == GLIA_OP_MAP; k++) {
    const int64_t *stride = tiles->views[k].stride;
    transposed |= instruction->views[k].buffer >= 0 && stride[last] > 1 && stride[last - 1] == 1;
  }
  tiles->transposed = transposed;
  // A row is cut evenly, since a short tile costs nearly as many calls as a full one.
  int64_t width = tiles->shape[last];
  int64_t parts = glia_ceil_div(width, transposed ? TRANSPOSED_COLUMNS : TILE);
  tiles->columns = glia_min(width, glia_round_up(glia_ceil_div(width, parts), COLUMN_GRAIN));
  tiles->rows =
      glia_min(tiles->shape[last - 1], (transposed ? TRANSPOSED_TILE : TILE) / tiles->columns);
}

// An odd number of lines, so that registers spread over all sets of the cache.
static int64_t register_bytes(const glia_tiles_t *tiles, int64_t element_bytes) {
  int64_t lines = glia_ceil_div(tiles->rows * tiles->columns * element_bytes, GLIA_CACHE_LINE);
  return (lines | 1) * GLIA_CACHE_LINE;
}

// Of the lane types that need registers.
static int64_t widest_element(const builder_t *b) {
  int64_t bytes = 1;
  for (int n = 0; n < b->instruction->node_count; n++) {
    if (b->uniform[n] && b->last_use[n] == 0) continue;
    bytes = glia_max(bytes, glia_dtype_size(glia_dtype_lane(b->instruction->nodes[n].dtype)));
  }
  return bytes;
}

static void copy_space(glia_tiles_t *tiles, const glia_instruction_t *instruction) {
  const glia_view_t *first = instruction->views;
  tiles->ndim = (int)glia_max(first->ndim, 2);
  int added = tiles->ndim - first->ndim;
  for (int d = 0; d < tiles->ndim; d++) tiles->shape[d] = d < added ? 1 : first->shape[d - added];
  for (int k = 0; k < instruction->view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    if (view->buffer == GLIA_ABSENT || !glia_view_same_shape(view, first)) continue;
    tiles->views[k].element_bytes = glia_dtype_size(view->dtype);
    for (int d = 0; d < view->ndim; d++) {
      tiles->views[k].stride[d + added] = view->shape[d] > 1 ? view->stride[d] : 0;
    }
  }
}

// The last use of any load that reads what output `k` overwrites, or -1.
static int last_read_of(const builder_t *b, int k) {
  const glia_instruction_t *instruction = b->instruction;
  int last = -1;
  for (int n = 0; n < instruction->node_count; n++) {
    const glia_node_t *node = &instruction->nodes[n];
    if (node->kind == GLIA_NODE_LOAD &&
        glia_view_may_overlap(&instruction->views[node->ref], &instruction->views[k])) {
      last = (int)glia_max(last, glia_max(n, b->last_use[n]));
    }
  }
  return last;
}

static bool may_load_directly(const builder_t *b, int n) {
  const glia_instruction_t *instruction = b->instruction;
  const glia_node_t *node = &instruction->nodes[n];
  if (node->dtype >= GLIA_LANE_COUNT || node->dtype == GLIA_BOOL || b->uniform[n]) return false;
  // Stores come last, and one must not read what another has just overwritten.
  for (int k = 0; k < instruction->output_count && b->last_use[n] == instruction->node_count; k++) {
    if (glia_view_may_overlap(&instruction->views[node->ref], &instruction->views[k])) return false;
  }
  return true;
}

static int find_direct_output(const builder_t *b, int n) {
  for (int s = n + 1; s < b->instruction->node_count && !b->uniform[n]; s++) {
    const glia_node_t *store = &b->instruction->nodes[s];
    if (store->kind == GLIA_NODE_STORE && store->arg[0] == n && store->dtype < GLIA_LANE_COUNT &&
        last_read_of(b, store->ref) <= n) {
      return store->ref;
    }
  }
  return NO_VIEW;
}

static int32_t new_home(builder_t *b, int64_t bytes) {
  b->tiles->scratch_bytes += bytes;
  return (int32_t)(b->tiles->scratch_bytes - bytes);
}

static void assign_home(builder_t *b, op_t *op) {
  int n = op->node;
  op->broadcast = b->uniform[n] && b->last_use[n] > 0;
  if (b->uniform[n] || op->held) {
    op->home = new_home(b, op->broadcast || op->held ? b->register_bytes : GLIA_CACHE_LINE);
    b->homes[n] = -1;
    return;
  }
  op->home = b->homes[n] =
      b->free_count ? b->free_homes[--b->free_count] : new_home(b, b->register_bytes);
  for (int a = 0; a < glia_node_arity(&b->instruction->nodes[n]); a++) {
    int arg = op->arg[a];
    if (b->last_use[arg] != n || b->homes[arg] < 0) continue;
    b->free_homes[b->free_count++] = b->homes[arg];
    b->homes[arg] = -1;
  }
}

static bool repeats_in_tile(const glia_tiles_t *tiles, int view) {
  const int64_t *stride = &tiles->views[view].stride[tiles->ndim - 2];
  return (stride[0] == 0 && tiles->rows > 1) || (stride[1] == 0 && tiles->columns > 1);
}

static void add_op(builder_t *b, int n) {
  const glia_primitives_t *primitives = glia_primitives();
  const glia_node_t *nodes = b->instruction->nodes, *node = &nodes[n];
  op_t *op = &b->tiles->ops[b->tiles->op_count++];
  *op = (op_t){.node = (uint8_t)n, .lane = (uint8_t)glia_dtype_lane(node->dtype)};
  for (int a = 0; a < 3 && glia_node_arity(node) > 0; a++) {
    op->arg[a] = node->arg[a < glia_node_arity(node) ? a : 0];
  }
  glia_dtype_t from = glia_dtype_lane(nodes[op->arg[0]].dtype);
  if (node->kind == GLIA_NODE_STORE) {
    op->kind = OP_STORE;
    op->view = (uint8_t)node->ref;
    op->store = primitives->store[node->dtype];
    return;
  }
  if (node->kind == GLIA_NODE_SCALAR) {
    op->kind = OP_SCALAR;
    op->scalar = node->ref;
  } else if (node->kind == GLIA_NODE_LOAD) {
    op->kind = b->instruction->views[node->ref].buffer == GLIA_POSITIONS ? OP_POSITIONS : OP_LOAD;
    op->view = (uint8_t)node->ref;
    op->direct = may_load_directly(b, n);
    op->held = op->kind == OP_LOAD && !b->uniform[n] && repeats_in_tile(b->tiles, node->ref);
    op->direct &= !op->held;
    op->load = primitives->load[node->dtype];
  } else {
    op->kind = OP_CALL;
    op->view = (uint8_t)find_direct_output(b, n);
    op->call = node->kind == GLIA_NODE_CAST ? primitives->cast[from][node->dtype]
                                            : primitives->function[node->function][from];
  }
  assign_home(b, op);
}

// Whether the operation takes time: a load or a store that runs along its rows seldom does.
static bool is_pass(const glia_tiles_t *tiles, const op_t *op) {
  if (op->kind == OP_CALL || op == &tiles->ops[tiles->op_count - 1]) return true;
  const glia_tile_view_t *view = &tiles->views[op->view];
  return !op->held && (view->stride[tiles->ndim - 1] > 1 || view->element_bytes < 4);
}

static void spread_prefetches(glia_tiles_t *tiles, int64_t lines) {
  int64_t passes = 0, done = 0;
  op_t *first = tiles->ops + tiles->uniform_count, *end = tiles->ops + tiles->op_count;
  for (op_t *op = first; op < end; op++) passes += is_pass(tiles, op);
  for (op_t *op = first; op < end; op++) {
    done += is_pass(tiles, op);
    op->lines_end = (int32_t)(lines * done / glia_max(passes, 1));
  }
}

glia_tiles_t *glia_tiles_build(glia_arena_t *arena, const glia_instruction_t *instruction) {
  glia_tiles_t *tiles = GLIA_ARENA_NEW(arena, glia_tiles_t, 1);
  if (!tiles) return NULL;
  tiles->views = GLIA_ARENA_NEW(arena, glia_tile_view_t, instruction->view_count);
  tiles->ops = GLIA_ARENA_NEW(arena, op_t, instruction->node_count);
  if (!tiles->views || !tiles->ops) return NULL;
  copy_space(tiles, instruction);
  choose_tile(tiles, instruction);

  builder_t b = {.instruction = instruction, .tiles = tiles};
  const glia_node_t *nodes = instruction->nodes;
  int count = instruction->node_count;
  glia_find_uniform_nodes(instruction, b.uniform);
  for (int n = 0; n < count; n++) {
    for (int a = 0; a < glia_node_arity(&nodes[n]) && !b.uniform[n]; a++) {
      int *last = &b.last_use[nodes[n].arg[a]];
      *last = (int)glia_max(*last, glia_node_writes(&nodes[n]) ? count : n);
    }
  }
  b.register_bytes = register_bytes(tiles, widest_element(&b));
  for (int n = 0; n < count; n++) {
    if (b.uniform[n]) add_op(&b, n);
  }
  tiles->uniform_count = tiles->op_count;
  for (int n = 0; n < count; n++) {
    if (!b.uniform[n] && !glia_node_writes(&nodes[n])) add_op(&b, n);
  }
  for (int n = 0; n < count; n++) {
    if (nodes[n].kind == GLIA_NODE_STORE) add_op(&b, n);
  }
  if (glia_find_reduction(instruction)) {
    tiles->register_bytes = register_bytes(tiles, sizeof(double));
    tiles->spare = new_home(&b, GLIA_REDUCTION_REGISTERS * tiles->register_bytes);
  }
  int64_t lines =
      instruction->opcode == GLIA_OP_MAP ? glia_lookahead_plan(arena, tiles, instruction) : 0;
  if (lines > 0) spread_prefetches(tiles, lines);
  return lines < 0 ? NULL : tiles;
}

// ---- Running ----

static void put_scalar(void *tile, glia_dtype_t lane, glia_number_t value) {
  if (lane == GLIA_F32) {
    *(float *)tile = (float)value.real;
  } else if (lane == GLIA_BOOL) {
    *(uint8_t *)tile = value.integer != 0;
  } else {
    memcpy(tile, &value, sizeof value);
  }
}

void glia_tiles_fill(void *tile, glia_dtype_t lane, glia_number_t value, int64_t count) {
  _Alignas(8) char element[8];
  put_scalar(element, lane, value);
  glia_primitives()->load[lane](tile, element, &(glia_tile_layout_t){1, count, 0, 0});
}

static void put_positions(uint64_t *tile, uint64_t first, const glia_tile_layout_t *layout) {
  for (int64_t r = 0; r < layout->rows; r++, first += (uint64_t)layout->row_stride) {
    uint64_t value = first, step = (uint64_t)layout->column_stride;
    for (int64_t c = 0, columns = layout->columns; c < columns; c++, value += step) *tile++ = value;
  }
}

void glia_tiles_begin(glia_tile_state_t *state, const glia_job_t *job, int worker) {
  const glia_instruction_t *instruction = job->task->instruction;
  const glia_tiles_t *tiles = job->task->tiles;
  state->job = job;
  state->rows = state->columns = 0;
  state->registers = job->scratch + worker * job->scratch_bytes;
  for (int k = 0; k < instruction->view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    state->data[k] = view->buffer < 0 ? NULL : glia_job_data(job, view);
  }
  void **values = state->values;
  for (const op_t *op = tiles->ops; op < tiles->ops + tiles->uniform_count; op++) {
    void *out = values[op->node] = state->registers + op->home;
    if (op->kind == OP_SCALAR) {
      put_scalar(out, op->lane, job->scalars[op->scalar].value);
    } else if (op->kind == OP_POSITIONS) {
      *(int64_t *)out = instruction->views[op->view].offset;
    } else if (op->kind == OP_LOAD) {
      op->load(out, state->data[op->view], &(glia_tile_layout_t){1, 1, 1, 1});
    } else {
      op->call(out, values[op->arg[0]], values[op->arg[1]], values[op->arg[2]], 1);
    }
    int64_t count = tiles->rows * tiles->columns;
    if (op->broadcast && count > 1) {
      _Alignas(8) char value[8];
      memcpy(value, out, sizeof value);
      glia_primitives()->load[op->lane](out, value, &(glia_tile_layout_t){1, count, 0, 0});
    }
  }
}

void glia_tiles_run(glia_tile_state_t *state, const int64_t *position, int64_t rows,
                    int64_t columns) {
  const glia_job_t *job = state->job;
  const glia_tiles_t *tiles = job->task->tiles;
  void **values = state->values;
  int last = tiles->ndim - 1, fetched = 0;
  bool is_prefix =
      columns == state->columns ? rows <= state->rows : rows == 1 && columns < state->columns;
  state->rows = rows;
  state->columns = columns;
  for (const op_t *op = tiles->ops + tiles->uniform_count; op < tiles->ops + tiles->op_count;
       op++) {
    void *out = state->registers + op->home;
    glia_lookahead_fetch(state, tiles->lines, fetched, op->lines_end);
    fetched = op->lines_end;
    if (op->view != NO_VIEW && !(op->kind != OP_LOAD && job->skipped >> op->view & 1)) {
      const glia_tile_view_t *view = &tiles->views[op->view];
      glia_tile_layout_t layout = {rows, columns, view->stride[last - 1], view->stride[last]};
      int64_t offset = glia_tiles_offset(tiles, op->view, position);
      if (op->kind == OP_POSITIONS) {
        uint64_t first = (uint64_t)job->task->instruction->views[op->view].offset;
        put_positions(out, first + (uint64_t)offset, &layout);
      } else {
        char *data = state->data[op->view] + offset * view->element_bytes;
        bool contiguous = layout.column_stride == 1 && (rows == 1 || layout.row_stride == columns);
        if (op->kind == OP_STORE) {
          if (values[op->arg[0]] != data) op->store(data, values[op->arg[0]], &layout);
        } else if (contiguous && (op->direct || op->kind == OP_CALL)) {
          out = data;
        } else if (op->kind == OP_LOAD &&
                   !(op->held && is_prefix && state->loaded[op->node] == data)) {
          op->load(out, data, &layout);
          state->loaded[op->node] = data;
        }
      }
    }
    if (op->kind == OP_CALL) {
      op->call(out, values[op->arg[0]], values[op->arg[1]], values[op->arg[2]], rows * columns);
    }
    values[op->node] = out;
  }
}
