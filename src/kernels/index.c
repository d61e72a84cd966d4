// Gather and scatter.
//
// Dimensions are merged, and what is left is walked in *runs* along the last. A run over which no
// index changes, such as a row of an embedding, finds its partner once and moves as a whole. In any
// other, the partners of a batch of positions are found first and then moved by a typed loop.
//
// A gather shares positions evenly. A scatter must keep all positions with one partner on one
// worker, in order, so it splits a dimension along which the table moves, or gives each row of the
// table an owner, or else runs on one worker.
#include "kernels/index.h"

#include <stdlib.h>

#include "kernels/element.h"
#include "kernels/primitives.h"

enum {
  BATCH = 256,
  SHORTEST_ROW = 8,    // a shorter run is not worth a call to memcpy or a primitive
  SLICE_BYTES = 1024,  // of a row, from which each worker may as well take a slice of every row
  NO_PARTNER = -1,
};

enum { DENSE, TABLE, FIRST_INDEX, MAX_ARRAYS = FIRST_INDEX + GLIA_MAX_INDICES };

typedef enum action { GATHER, SCATTER, ACCUMULATE } action_t;

typedef struct walk {
  const glia_indexing_t *indexing;
  action_t action;
  int64_t size;           // of an element
  int ndim, array_count;  // at least one dimension
  int64_t shape[GLIA_INDEX_MAX_DIMS], stride[GLIA_INDEX_MAX_DIMS][MAX_ARRAYS];
  int64_t start[MAX_ARRAYS];  // offsets of the first position
  bool by_rows;               // no index changes along the last dimension, and the table does
  int owner, owners;          // rows that belong to another owner are skipped
} walk_t;

static void add_dimension(walk_t *walk, int64_t size, const int64_t *stride) {
  bool merges = walk->ndim > 0;
  for (int a = 0; merges && a < walk->array_count; a++) {
    merges = walk->stride[walk->ndim - 1][a] == stride[a] * size;
  }
  if (!merges) walk->shape[walk->ndim++] = 1;
  walk->shape[walk->ndim - 1] *= size;
  memcpy(walk->stride[walk->ndim - 1], stride, sizeof walk->stride[0]);
}

static void plan(walk_t *walk, const glia_indexing_t *indexing, action_t action) {
  *walk = (walk_t){.indexing = indexing,
                   .action = action,
                   .size = glia_dtype_size(indexing->dtype),
                   .array_count = FIRST_INDEX + indexing->index_count,
                   .owners = 1};
  for (int d = 0; d < indexing->ndim; d++) {
    int64_t stride[MAX_ARRAYS] = {indexing->dense.stride[d], indexing->table.stride[d]};
    for (int k = 0; k < indexing->index_count; k++) {
      stride[FIRST_INDEX + k] = indexing->index[k].values.stride[d];
    }
    if (indexing->shape[d] != 1) add_dimension(walk, indexing->shape[d], stride);
  }
  if (walk->ndim == 0) walk->shape[walk->ndim++] = 1;
  const int64_t *last = walk->stride[walk->ndim - 1];
  walk->by_rows = last[TABLE] != 0 && walk->shape[walk->ndim - 1] >= SHORTEST_ROW;
  for (int a = FIRST_INDEX; a < walk->array_count; a++) walk->by_rows &= last[a] == 0;
}

static int64_t position_count(const walk_t *walk) {
  int64_t count = 1;
  for (int d = 0; d < walk->ndim; d++) count *= walk->shape[d];
  return count;
}

// The table offsets of the partners of `count` positions of a run, starting at the offsets `at`.
static inline void find_partners(const walk_t *walk, const int64_t *at, int64_t count,
                                 int64_t *restrict partner) {
  const int64_t *step = walk->stride[walk->ndim - 1];
  for (int64_t i = 0; i < count; i++) partner[i] = at[TABLE] + i * step[TABLE];
  for (int a = FIRST_INDEX; a < walk->array_count; a++) {
    int k = a - FIRST_INDEX;
    const int64_t *values = (const int64_t *)walk->indexing->index[k].values.data + at[a];
    int64_t size = walk->indexing->index[k].size, stride = walk->indexing->index[k].stride;
    for (int64_t i = 0; i < count; i++) {
      int64_t value = values[i * step[a]];
      bool paired = partner[i] != NO_PARTNER && value >= 0 && value < size;
      partner[i] = paired ? partner[i] + value * stride : NO_PARTNER;
    }
  }
}

// `size` is a constant where this is inlined, so each memcpy is one move.
static inline __attribute__((always_inline)) void copy_sized(const walk_t *walk, char *dense,
                                                             const int64_t *partner, int64_t count,
                                                             int64_t size) {
  static const int64_t zero = 0;
  char *table = walk->indexing->table.data;
  int64_t step = walk->stride[walk->ndim - 1][DENSE] * size;
  if (walk->action == GATHER) {
    for (int64_t i = 0; i < count; i++) {
      const char *source =
          partner[i] == NO_PARTNER ? (const char *)&zero : table + partner[i] * size;
      memcpy(dense + i * step, source, (size_t)size);
    }
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    if (partner[i] != NO_PARTNER) memcpy(table + partner[i] * size, dense + i * step, (size_t)size);
  }
}

static void copy_elements(const walk_t *walk, char *dense, const int64_t *partner, int64_t count) {
  switch (walk->size) {
    case 1: copy_sized(walk, dense, partner, count, 1); break;
    case 2: copy_sized(walk, dense, partner, count, 2); break;
    case 4: copy_sized(walk, dense, partner, count, 4); break;
    default: copy_sized(walk, dense, partner, count, 8); break;
  }
}

static void add_elements(const walk_t *walk, const void *dense, const int64_t *partner,
                         int64_t count) {
  void *table = walk->indexing->table.data;
  glia_dtype_t dtype = walk->indexing->dtype;
  int64_t step = walk->stride[walk->ndim - 1][DENSE];
  for (int64_t i = 0; i < count; i++) {
    int64_t to = partner[i], from = i * step;
    if (to == NO_PARTNER) continue;
    switch (dtype) {
      case GLIA_F32: ((float *)table)[to] += ((const float *)dense)[from]; break;
      case GLIA_F64: ((double *)table)[to] += ((const double *)dense)[from]; break;
      case GLIA_I64: ((uint64_t *)table)[to] += ((const uint64_t *)dense)[from]; break;
      case GLIA_I32: ((uint32_t *)table)[to] += ((const uint32_t *)dense)[from]; break;
      case GLIA_I16: ((uint16_t *)table)[to] += ((const uint16_t *)dense)[from]; break;
      case GLIA_I8:
      case GLIA_U8: ((uint8_t *)table)[to] += ((const uint8_t *)dense)[from]; break;
      case GLIA_BOOL:
        ((uint8_t *)table)[to] = ((uint8_t *)table)[to] || ((const uint8_t *)dense)[from];
        break;
      default:
        glia_float_set(dtype, table, to,
                       glia_float_get(dtype, table, to) + glia_float_get(dtype, dense, from));
        break;
    }
  }
}

static void run_elements(const walk_t *walk, const int64_t *first, int64_t count) {
  const int64_t *step = walk->stride[walk->ndim - 1];
  for (int64_t done = 0; done < count; done += BATCH) {
    int64_t batch = glia_min(BATCH, count - done), at[MAX_ARRAYS], partner[BATCH];
    for (int a = 0; a < MAX_ARRAYS; a++) at[a] = first[a] + done * step[a];
    find_partners(walk, at, batch, partner);
    char *dense = (char *)walk->indexing->dense.data + at[DENSE] * walk->size;
    if (walk->action == ACCUMULATE) {
      add_elements(walk, dense, partner, batch);
    } else {
      copy_elements(walk, dense, partner, batch);
    }
  }
}

static void add_row(const walk_t *walk, char *table, const char *dense, int64_t count) {
  const glia_primitives_t *primitives = glia_primitives();
  const int64_t *step = walk->stride[walk->ndim - 1];
  glia_dtype_t dtype = walk->indexing->dtype, lane = glia_dtype_lane(dtype);
  glia_function_fn *add = primitives->function[lane == GLIA_BOOL ? GLIA_FN_OR : GLIA_FN_ADD][lane];
  if (dtype == lane && lane != GLIA_BOOL && step[DENSE] == 1 && step[TABLE] == 1) {
    add(table, table, dense, NULL, count);
    return;
  }
  for (int64_t done = 0; done < count; done += BATCH) {
    int64_t batch = glia_min(BATCH, count - done), sums[BATCH], terms[BATCH];
    glia_tile_layout_t in_table = {1, batch, 0, step[TABLE]}, in_dense = {1, batch, 0, step[DENSE]};
    char *target = table + done * step[TABLE] * walk->size;
    primitives->load[dtype](sums, target, &in_table);
    primitives->load[dtype](terms, dense + done * step[DENSE] * walk->size, &in_dense);
    add(sums, sums, terms, NULL, batch);
    primitives->store[dtype](target, sums, &in_table);
  }
}

static bool owns(const walk_t *walk, int64_t partner) {
  uint64_t hash = ((uint64_t)partner * 0x9e3779b97f4a7c15U) >> 32;
  return (int)((hash * (uint64_t)walk->owners) >> 32) == walk->owner;
}

static void run_row(const walk_t *walk, const int64_t *at, int64_t count) {
  const int64_t *step = walk->stride[walk->ndim - 1];
  int64_t partner;
  find_partners(walk, at, 1, &partner);
  if (!owns(walk, partner)) return;
  char *dense = (char *)walk->indexing->dense.data + at[DENSE] * walk->size;
  bool contiguous = step[DENSE] == 1 && step[TABLE] == 1;
  if (partner == NO_PARTNER || (walk->action != ACCUMULATE && !contiguous)) {
    run_elements(walk, at, count);
    return;
  }
  char *table = (char *)walk->indexing->table.data + partner * walk->size;
  switch (walk->action) {
    case GATHER: memcpy(dense, table, (size_t)(count * walk->size)); break;
    case SCATTER: memcpy(table, dense, (size_t)(count * walk->size)); break;
    case ACCUMULATE: add_row(walk, table, dense, count); break;
  }
}

// Visits a range of positions, numbered in row-major order.
static void visit(const walk_t *walk, glia_range_t positions) {
  if (positions.begin == positions.end) return;
  int last = walk->ndim - 1;
  int64_t place[GLIA_INDEX_MAX_DIMS] = {0}, at[MAX_ARRAYS];
  memcpy(at, walk->start, sizeof at);
  for (int64_t d = last, rest = positions.begin; d >= 0; rest /= walk->shape[d--]) {
    place[d] = rest % walk->shape[d];
    for (int a = 0; a < MAX_ARRAYS; a++) at[a] += place[d] * walk->stride[d][a];
  }
  for (int64_t left = positions.end - positions.begin; left > 0;) {
    int64_t count = glia_min(left, walk->shape[last] - place[last]);
    if (walk->by_rows) {
      run_row(walk, at, count);
    } else {
      run_elements(walk, at, count);
    }
    left -= count;
    // Rewinds each dimension that is finished, and steps the first that is not.
    for (int d = last; d >= 0; d--) {
      bool finished = d == last || place[d] + 1 == walk->shape[d];
      int64_t move = finished ? -place[d] : 1;
      place[d] += move;
      for (int a = 0; a < MAX_ARRAYS; a++) at[a] += move * walk->stride[d][a];
      if (!finished) break;
    }
  }
}

void glia_gather(const glia_indexing_t *indexing, glia_worker_t *worker) {
  walk_t walk;
  plan(&walk, indexing, GATHER);
  visit(&walk, glia_worker_share(worker, position_count(&walk), GLIA_CACHE_LINE));
}

// The outermost dimension along which the table moves that has enough for every worker; failing
// that, the longest; or -1. A row is sliced only if it is long.
static int dimension_to_split(const walk_t *walk, int workers) {
  int longest = -1;
  for (int d = 0; d < walk->ndim; d++) {
    if (walk->stride[d][TABLE] == 0) continue;
    if (d == walk->ndim - 1 && walk->shape[d] * walk->size < (int64_t)workers * SLICE_BYTES)
      continue;
    if (walk->shape[d] >= 4 * (int64_t)workers) return d;
    if (longest < 0 || walk->shape[d] > walk->shape[longest]) longest = d;
  }
  return longest;
}

void glia_scatter(const glia_indexing_t *indexing, bool accumulate, glia_worker_t *worker) {
  walk_t walk;
  plan(&walk, indexing, accumulate ? ACCUMULATE : SCATTER);
  int d = dimension_to_split(&walk, worker->count);
  if (d >= 0) {
    int64_t grain = d == walk.ndim - 1 ? GLIA_CACHE_LINE / walk.size : 1;
    glia_range_t part = glia_worker_share(worker, walk.shape[d], grain);
    walk.shape[d] = part.end - part.begin;
    for (int a = 0; a < MAX_ARRAYS; a++) walk.start[a] = part.begin * walk.stride[d][a];
  } else if (walk.by_rows) {
    walk.owner = worker->index;
    walk.owners = worker->count;
  } else if (worker->index > 0) {
    return;
  }
  visit(&walk, (glia_range_t){0, position_count(&walk)});
}

// ---- Adding sums ----

typedef struct row {
  int64_t partner, number, dense;  // the first and the last are offsets
} row_t;

static int by_partner(const void *a, const void *b) {
  const row_t *x = a, *y = b;
  if (x->partner != y->partner) return x->partner < y->partner ? -1 : 1;
  return (x->number > y->number) - (x->number < y->number);
}

static int64_t row_length(const walk_t *walk) {
  const int64_t *step = walk->stride[walk->ndim - 1];
  bool is_row = step[DENSE] == 1 && step[TABLE] == 1;
  for (int a = FIRST_INDEX; a < walk->array_count; a++) is_row &= step[a] == 0;
  return is_row ? walk->shape[walk->ndim - 1] : 1;
}

static void sort_rows(const walk_t *walk, row_t *rows, int64_t count, int64_t length) {
  for (int64_t r = 0; r < count; r++) {
    int64_t at[MAX_ARRAYS] = {0};
    for (int64_t d = walk->ndim - 1, rest = r * length; d >= 0; rest /= walk->shape[d--]) {
      for (int a = 0; a < MAX_ARRAYS; a++) at[a] += rest % walk->shape[d] * walk->stride[d][a];
    }
    rows[r] = (row_t){.number = r, .dense = at[DENSE]};
    find_partners(walk, at, 1, &rows[r].partner);
  }
  qsort(rows, (size_t)count, sizeof *rows, by_partner);
}

// The rows share their partner.
static void add_sum(const walk_t *walk, const row_t *rows, int64_t count, int64_t length) {
  glia_function_fn *add = glia_primitives()->function[GLIA_FN_ADD][GLIA_F32];
  const float *dense = walk->indexing->dense.data;
  float *table = (float *)walk->indexing->table.data + rows->partner;
  for (int64_t done = 0; done < length; done += BATCH) {
    int64_t batch = glia_min(BATCH, length - done);
    float sums[BATCH];
    const float *sum = dense + rows->dense + done;
    for (int64_t r = 1; r < count; r++, sum = sums) {
      add(sums, sum, dense + rows[r].dense + done, NULL, batch);
    }
    add(table + done, table + done, sum, NULL, batch);
  }
}

void glia_scatter_sums(const glia_indexing_t *indexing, void *workspace, glia_worker_t *worker) {
  walk_t walk;
  plan(&walk, indexing, ACCUMULATE);
  row_t *rows = workspace;
  int64_t length = row_length(&walk), count = position_count(&walk) / length;
  if (worker->index == 0) sort_rows(&walk, rows, count, length);
  glia_worker_barrier(worker);
  // A partner belongs to the worker that has its first row.
  glia_range_t share = glia_worker_share(worker, count, 1);
  for (int64_t r = share.begin; r < share.end; r++) {
    int64_t partner = rows[r].partner, end = r + 1;
    if (partner == NO_PARTNER || (r > 0 && rows[r - 1].partner == partner)) continue;
    while (end < count && rows[end].partner == partner) end++;
    add_sum(&walk, &rows[r], end - r, length);
  }
}

int64_t glia_scatter_sums_workspace(const glia_indexing_t *indexing) {
  walk_t walk;
  plan(&walk, indexing, ACCUMULATE);
  return position_count(&walk) / row_length(&walk) * (int64_t)sizeof(row_t);
}
