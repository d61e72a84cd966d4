// From an instruction's operands to tiles: binding memory at first use, following run-time offsets,
// and setting aside any input that an output would overwrite.
#include "nki/job.h"

#include <inttypes.h>

#include "nki/decode.h"

// Two barriers cost about as much as this many simple operations on one element.
enum { LEAST_SHARED_COST = 16384, ELEMENTS_AT_ONCE = 2048 };

void *glia_nki_borrow(glia_nki_job_t *job, int64_t bytes) {
  void *memory = glia_nki_pool_take(&job->machine->pool, bytes);
  if (memory) job->loans[job->loan_count++] = memory;
  return memory;
}

void glia_nki_job_end(glia_nki_job_t *job) {
  while (job->loan_count > 0) {
    glia_nki_pool_give(&job->machine->pool, job->loans[--job->loan_count]);
  }
}

int glia_nki_workers_for(const glia_nki_job_t *job, int64_t cost) {
  const glia_worker_t *leader = job->machine->leader;
  return leader && !job->serial && cost >= LEAST_SHARED_COST ? leader->count : 1;
}

void glia_nki_share(glia_nki_job_t *job, int64_t cost, glia_nki_task_fn *task, void *context) {
  glia_nki_machine_t *machine = job->machine;
  if (glia_nki_workers_for(job, cost) == 1) {
    task(context, &GLIA_SOLO_WORKER);
    return;
  }
  machine->task = task;
  machine->task_context = context;
  glia_worker_barrier(machine->leader);
  task(context, machine->leader);
  glia_worker_barrier(machine->leader);
  machine->task_context = NULL;
}

static void copy_share(void *context, glia_worker_t *worker) {
  const glia_nki_tile_t *const *pair = (const glia_nki_tile_t *const *)context;
  glia_range_t mine = glia_worker_share(worker, glia_nki_tile_count(pair[0]), ELEMENTS_AT_ONCE);
  if (mine.begin == mine.end) return;
  glia_nki_copy(pair[0], mine.begin, pair[1], mine.begin, mine.end - mine.begin);
}

void glia_nki_share_copy(glia_nki_job_t *job, const glia_nki_tile_t *target,
                         const glia_nki_tile_t *source) {
  const glia_nki_tile_t *pair[] = {target, source};
  glia_nki_share(job, glia_nki_tile_count(target), copy_share, (void *)pair);
}

glia_status_t glia_nki_value(const glia_nki_job_t *job, const glia_nki_operand_t *operand,
                             int64_t *out) {
  bool is_register = operand->kind == GLIA_NKI_REGISTER;
  *out = is_register ? job->core->registers.items[operand->integer] : operand->integer;
  if (*out != GLIA_NKI_UNSET) return GLIA_OK;
  return glia_fail(GLIA_BAD_VALUE, "a register is read before it has a value");
}

// ---- Memory ----

static glia_status_t bind_placed(glia_nki_job_t *job, const glia_nki_tensor_t *tensor,
                                 glia_nki_memory_t *memory) {
  const glia_nki_kernel_t *kernel = job->machine->kernel;
  const glia_nki_stream_t *stream = &kernel->streams[job->core_index];
  char **base = &job->core->placed[tensor->buffer];
  int64_t *pitch = &job->core->placed_pitch[tensor->buffer];
  if (!*base) {
    int64_t all =
        tensor->buffer == GLIA_NKI_PSUM ? GLIA_NKI_PSUM_BYTES : kernel->target->sbuf_bytes;
    int64_t bytes = stream->closed ? stream->placed_bytes[tensor->buffer] : all;
    *pitch = (glia_ceil_div(bytes, GLIA_CACHE_LINE) | 1) * GLIA_CACHE_LINE;  // spreads over sets
    *base = glia_nki_pool_take(&job->machine->pool, GLIA_NKI_PARTITIONS * *pitch);
    if (!*base) return GLIA_OUT_OF_MEMORY;
    memset(*base, 0xff, (size_t)(GLIA_NKI_PARTITIONS * *pitch));
  }
  memory->data = *base + tensor->partition * *pitch + tensor->address;
  memory->pitch = *pitch;
  return GLIA_OK;
}

static bool is_whole(const glia_nki_tensor_t *tensor, const glia_nki_view_t *view) {
  int64_t next = 1;
  for (int d = view->ndim - 1; d >= 0; d--) {
    if (view->axes[d].count > 1 && view->axes[d].step != next) return false;
    next *= view->axes[d].count;
  }
  return next * glia_nki_size(view->dtype) == tensor->partitions * tensor->bytes;
}

static glia_status_t bind(glia_nki_job_t *job, const glia_nki_view_t *view, bool overwrites) {
  glia_nki_memory_t *memory = &job->machine->memory.items[view->tensor];
  if (memory->data) return GLIA_OK;
  const glia_nki_tensor_t *tensor = &job->machine->kernel->tensors.items[view->tensor];
  if (tensor->placed) return bind_placed(job, tensor, memory);
  int64_t bytes = tensor->partitions * tensor->bytes;
  memory->pitch = tensor->bytes;
  memory->pooled = !tensor->constant;
  memory->data =
      memory->pooled ? glia_nki_pool_take(&job->machine->pool, bytes) : (char *)tensor->constant;
  if (!memory->data) return GLIA_OUT_OF_MEMORY;
  if (tensor->constant || (overwrites && is_whole(tensor, view))) return GLIA_OK;
  glia_nki_fill(tensor->dtype, memory->data, bytes, tensor->fill);
  return GLIA_OK;
}

// The view, moved to `offset`, with all its axes.
static glia_nki_tile_t locate(const glia_nki_job_t *job, const glia_nki_view_t *view,
                              int64_t offset) {
  const glia_nki_memory_t *memory = &job->machine->memory.items[view->tensor];
  int64_t size = glia_nki_size(view->dtype);
  glia_nki_tile_t tile = {.dtype = view->dtype, .ndim = view->ndim, .rows = view->rows, .width = 1};
  for (int d = 0; d < view->ndim; d++) {
    tile.count[d] = view->axes[d].count;
    tile.stride[d] = view->axes[d].step;
    if (d > 0) tile.width *= tile.count[d];
  }
  if (glia_nki_on_chip(view->buffer)) {
    int64_t row = glia_nki_row_elements(&job->machine->kernel->tensors.items[view->tensor], view);
    offset = offset / row * (memory->pitch / size) + offset % row;
    tile.stride[0] = tile.stride[0] / row * (memory->pitch / size);
  }
  tile.data = memory->data + offset * size;
  return tile;
}

// ---- Run-time offsets ----

// An index's values, in borrowed memory with room for `extra` more after them.
static glia_status_t read_index(glia_nki_job_t *job, const glia_nki_view_t *index, int64_t extra,
                                int64_t **out) {
  int64_t count = index->rows * index->width;
  GLIA_TRY(bind(job, index, false));
  *out = glia_nki_borrow(job, (count + extra) * (int64_t)sizeof **out);
  if (!*out) return GLIA_OUT_OF_MEMORY;
  glia_nki_tile_t tile = locate(job, index, index->offset);
  glia_nki_tile_simplify(&tile);
  glia_nki_get_integers(&tile, 0, count, *out);
  return GLIA_OK;
}

// Where an index puts the view, or GLIA_NKI_SKIPPED if that is outside and the instruction allows.
static glia_status_t follow(const glia_nki_job_t *job, const glia_nki_view_t *view, int64_t index,
                            int64_t *out_offset) {
  const glia_nki_instruction_t *instruction = job->instruction;
  const glia_nki_tensor_t *tensor = &job->machine->kernel->tensors.items[view->tensor];
  int64_t row = glia_nki_row_elements(tensor, view);
  if (index < 0 || index > (INT64_C(1) << 48) / glia_max(1, view->scale)) {
    glia_set_message("it is outside the tensor");
  } else if (view->limit && index >= view->limit) {
    glia_set_message("the axis has %" PRId64 " elements", view->limit);
  } else if (glia_nki_on_chip(view->buffer) && view->scale < row &&
             view->offset % row + index * view->scale >= row) {  // not on into the next partition
    glia_set_message("the tile has %" PRId64 " elements per partition", row);
  } else {
    *out_offset = view->offset + index * view->scale;
    if (glia_nki_check_bounds(tensor, view, *out_offset) == GLIA_OK) return GLIA_OK;
  }
  *out_offset = GLIA_NKI_SKIPPED;
  // The first attribute of a DMA instruction is its oob_mode.
  if (instruction->opcode->engine == GLIA_NKI_DMA && instruction->attributes[0]) return GLIA_OK;
  return glia_fail(GLIA_BAD_INDEX, "the run-time index %" PRId64 " is out of range: %s", index,
                   glia_message());
}

static glia_status_t follow_scalar(glia_nki_job_t *job, int k, const glia_nki_view_t *view) {
  int64_t index, *values, offset;
  if (view->index->kind == GLIA_NKI_VIEW) {
    GLIA_TRY(read_index(job, view->index->view, 0, &values));
    index = values[0];
  } else {
    GLIA_TRY(glia_nki_value(job, view->index, &index));
  }
  GLIA_TRY(follow(job, view, index, &offset));
  job->skipped |= offset == GLIA_NKI_SKIPPED;
  if (!job->skipped) job->tiles[k] = locate(job, view, offset);
  return GLIA_OK;
}

static glia_status_t follow_vector(glia_nki_job_t *job, int k, const glia_nki_view_t *view) {
  const glia_nki_view_t *index = view->index->view;
  int64_t *values;
  GLIA_TRY(read_index(job, index, view->rows, &values));
  int64_t *offsets = values + index->rows * index->width;
  for (int64_t r = 0; r < view->rows; r++) {  // the index is read column by column
    GLIA_TRY(
        follow(job, view, values[r % index->rows * index->width + r / index->rows], &offsets[r]));
  }
  job->row_offsets[k] = offsets;
  job->tiles[k] = locate(job, view, 0);
  job->tiles[k].rows = job->tiles[k].count[0] = 1;
  return GLIA_OK;
}

// Moves the picked columns between a tile and a dense one.
static void move_columns(const glia_nki_tile_t *whole, const int64_t *columns, int64_t group,
                         const glia_nki_tile_t *dense, bool gathers) {
  int64_t size = glia_nki_size(dense->dtype);
  for (int64_t i = 0; i < glia_nki_tile_count(dense); i++) {
    int64_t row = i / dense->width;
    int64_t at = row * whole->width + columns[row / group * dense->width + i % dense->width];
    if (gathers) {
      glia_nki_get_bytes(whole, at, 1, dense->data + i * size);
    } else {
      glia_nki_put_bytes(whole, at, 1, dense->data + i * size);
    }
  }
}

static int64_t column_group(const glia_nki_job_t *job) {
  return job->instruction->opcode->engine == GLIA_NKI_TENSOR ? 32 : 16;
}

static glia_status_t follow_columns(glia_nki_job_t *job, int k, const glia_nki_view_t *view) {
  const glia_nki_view_t *index = view->index->view;
  int64_t group = column_group(job), count = view->rows / group * view->width, *values;
  GLIA_TRY(read_index(job, index, count, &values));
  int64_t *columns = values + index->rows * index->width;
  for (int64_t i = 0; i < count; i++) {
    int64_t j = i % view->width;
    columns[i] = values[(i / view->width * group + j % group) * index->width + j / group];
    if (columns[i] >= 0 && columns[i] < view->limit) continue;
    return glia_fail(GLIA_BAD_INDEX,
                     "the run-time index %" PRId64 " is out of range: the view has %" PRId64
                     " elements per partition",
                     columns[i], view->limit);
  }
  void *dense = glia_nki_borrow(job, view->rows * view->width * glia_nki_size(view->dtype));
  if (!dense) return GLIA_OUT_OF_MEMORY;
  glia_nki_tile_t whole = locate(job, view, view->offset);
  glia_nki_tile_simplify(&whole);
  job->tiles[k] = (glia_nki_tile_t){
      dense, view->dtype, 2, view->rows, view->width, {view->rows, view->width}, {view->width, 1}};
  move_columns(&whole, columns, group, &job->tiles[k], true);
  if (glia_nki_writes(job->instruction, k)) {
    job->scatter_into[k] = whole;
    job->columns[k] = columns;
  }
  return GLIA_OK;
}

// ---- Overlap ----

typedef struct span {
  uintptr_t begin, end;
} span_t;

static span_t span_of(const glia_nki_tile_t *tile, int first_axis) {
  int64_t size = glia_nki_size(tile->dtype);
  span_t span = {(uintptr_t)tile->data, (uintptr_t)tile->data + (uintptr_t)size};
  for (int d = first_axis; d < tile->ndim; d++) {
    int64_t reach = tile->stride[d] * (tile->count[d] - 1) * size;
    *(reach < 0 ? &span.begin : &span.end) += (uintptr_t)reach;
  }
  return span;
}

// False only if they share no byte. Tiles with the same pitch are also told apart by their columns.
static bool may_overlap(const glia_nki_tile_t *a, const glia_nki_tile_t *b) {
  span_t x = span_of(a, 0), y = span_of(b, 0);
  if (x.end <= y.begin || y.end <= x.begin) return false;
  int64_t pitch = a->stride[0] * glia_nki_size(a->dtype);
  if (pitch <= 0 || pitch != b->stride[0] * glia_nki_size(b->dtype)) return true;
  x = span_of(a, 1);
  y = span_of(b, 1);
  int64_t apart = ((int64_t)(y.begin - x.begin) % pitch + pitch) % pitch;
  return apart < (int64_t)(x.end - x.begin) || apart + (int64_t)(y.end - y.begin) > pitch;
}

static bool are_same_elements(glia_nki_tile_t a, glia_nki_tile_t b) {
  if (a.data != b.data || a.rows != b.rows || a.width != b.width) return false;
  glia_nki_tile_simplify(&a);
  glia_nki_tile_simplify(&b);
  size_t bytes = (size_t)a.ndim * sizeof(int64_t);
  return glia_nki_size(a.dtype) == glia_nki_size(b.dtype) && a.ndim == b.ndim &&
         memcmp(a.count, b.count, bytes) == 0 && memcmp(a.stride, b.stride, bytes) == 0;
}

// False only if no two of its elements are the same: each step must clear all the smaller ones.
static bool may_overlap_itself(const glia_nki_tile_t *tile) {
  for (int d = 0; d < tile->ndim; d++) {
    int64_t step = glia_max(tile->stride[d], -tile->stride[d]), reach = 0;
    for (int e = 0; e < tile->ndim; e++) {
      int64_t other = glia_max(tile->stride[e], -tile->stride[e]);
      if (e != d && other <= step) reach += other * (tile->count[e] - 1);
    }
    if (tile->count[d] > 1 && step <= reach) return true;
  }
  return false;
}

static glia_status_t set_aside(glia_nki_job_t *job, glia_nki_tile_t *tile) {
  int64_t count = glia_nki_tile_count(tile);
  char *copy = glia_nki_borrow(job, count * glia_nki_size(tile->dtype));
  if (!copy) return GLIA_OUT_OF_MEMORY;
  glia_nki_tile_t simple = *tile;
  glia_nki_tile_simplify(&simple);
  glia_nki_get_bytes(&simple, 0, count, copy);
  tile->data = copy;
  for (int d = 0; d < tile->ndim; d++) tile->stride[d] = count /= tile->count[d];
  return GLIA_OK;
}

static glia_status_t separate_from_output(glia_nki_job_t *job, int out) {
  const glia_nki_instruction_t *instruction = job->instruction;
  const glia_nki_tile_t *output = &job->tiles[out];
  bool repeats = may_overlap_itself(output);
  job->serial |= repeats || job->row_offsets[out];
  if (job->row_offsets[out]) return GLIA_OK;  // isa_dma.c takes such rows one at a time
  for (int k = 0; k < instruction->operand_count; k++) {
    glia_nki_tile_t *tile = &job->tiles[k];
    if (k == out || !tile->data || job->row_offsets[k] || !may_overlap(output, tile)) continue;
    if (glia_nki_writes(instruction, k)) {
      job->serial = true;
    } else if (repeats || out > 0 || !(instruction->opcode->flags & GLIA_NKI_IN_PLACE) ||
               !are_same_elements(*output, *tile)) {
      GLIA_TRY(set_aside(job, tile));
    }
  }
  return GLIA_OK;
}

// ---- Jobs ----

static glia_status_t resolve(glia_nki_job_t *job, int k) {
  const glia_nki_instruction_t *instruction = job->instruction;
  const glia_nki_view_t *view = glia_nki_view(instruction, k);
  job->tiles[k].data = NULL;
  job->row_offsets[k] = NULL;
  if (!view) return GLIA_OK;
  GLIA_TRY(bind(job, view, glia_nki_writes(instruction, k) && !instruction->keeps));
  switch (view->indirection) {
    case GLIA_NKI_BY_SCALAR: return follow_scalar(job, k, view);
    case GLIA_NKI_BY_VECTOR: return follow_vector(job, k, view);
    case GLIA_NKI_BY_COLUMNS: return follow_columns(job, k, view);
    default: job->tiles[k] = locate(job, view, view->offset); return GLIA_OK;
  }
}

glia_status_t glia_nki_job_begin(glia_nki_job_t *job) {
  const glia_nki_instruction_t *instruction = job->instruction;
  job->skipped = job->serial = job->waits = false;
  memset((void *)job->columns, 0, sizeof job->columns);
  // Inputs come first, so that a new tensor which is also read is filled.
  for (int writes = 0; writes < 2; writes++) {
    for (int k = 0; k < instruction->operand_count; k++) {
      if (glia_nki_writes(instruction, k) != writes) continue;
      glia_status_t status = resolve(job, k);
      if (status == GLIA_OK) continue;
      return glia_fail(status, "%s: %s", glia_nki_role(instruction->opcode, k)->name,
                       glia_message());
    }
  }
  if (job->skipped) return GLIA_OK;
  for (int k = 0; k < instruction->operand_count; k++) {
    if (job->tiles[k].data && glia_nki_writes(instruction, k)) {
      GLIA_TRY(separate_from_output(job, k));
    }
  }
  for (int k = 0; k < instruction->operand_count; k++) {
    glia_nki_tile_t *tile = &job->tiles[k];
    int accepts = glia_nki_role(instruction->opcode, k)->accepts;
    if (!tile->data || accepts & GLIA_NKI_KEEPS_AXES) continue;
    if ((accepts & (GLIA_NKI_COLUMN | GLIA_NKI_OUTPUT)) == GLIA_NKI_COLUMN) {
      tile->ndim = 2;
      tile->width = tile->count[1] = job->tiles[0].width;
      tile->stride[1] = 0;
    }
    glia_nki_tile_simplify(tile);
  }
  return GLIA_OK;
}

typedef struct plan {
  glia_nki_job_t *job;
  int64_t rows_at_once, lane_bytes;
  char *lanes;
} plan_t;

static void run_share_of_rows(void *context, glia_worker_t *worker) {
  const plan_t *plan = context;
  glia_range_t mine = glia_worker_share(worker, plan->job->tiles[0].rows, 1);
  glia_nki_rows_t rows;
  for (int lane = 0; lane < GLIA_NKI_LANES && mine.begin < mine.end; lane++) {
    rows.lanes[lane] = plan->lanes + (worker->index * GLIA_NKI_LANES + lane) * plan->lane_bytes;
  }
  for (rows.first = mine.begin; rows.first < mine.end; rows.first += rows.count) {
    rows.count = glia_min(plan->rows_at_once, mine.end - rows.first);
    plan->job->instruction->opcode->run_rows(plan->job, &rows);
  }
}

static glia_status_t run_by_rows(glia_nki_job_t *job) {
  int64_t width = 1, rows = job->tiles[0].rows;
  for (int k = 0; k < job->instruction->operand_count; k++) {
    if (job->tiles[k].data) width = glia_max(width, job->tiles[k].width);
  }
  plan_t plan = {.job = job,
                 .rows_at_once = glia_min(rows, glia_ceil_div(ELEMENTS_AT_ONCE, width))};
  plan.lane_bytes = glia_round_up(8 * plan.rows_at_once * width, GLIA_CACHE_LINE) + GLIA_CACHE_LINE;
  int64_t cost = rows > 1 ? 2 * rows * width : 0;
  plan.lanes = glia_nki_borrow(
      job, glia_min(rows, glia_nki_workers_for(job, cost)) * GLIA_NKI_LANES * plan.lane_bytes);
  if (!plan.lanes) return GLIA_OUT_OF_MEMORY;
  atomic_store_explicit(&job->bad_index, GLIA_NKI_UNSET, memory_order_relaxed);
  glia_nki_share(job, cost, run_share_of_rows, &plan);
  int64_t bad = atomic_load_explicit(&job->bad_index, memory_order_relaxed);
  if (bad == GLIA_NKI_UNSET) return GLIA_OK;
  return glia_fail(GLIA_BAD_INDEX,
                   "the index %" PRId64 " is out of range: there are %" PRId64
                   " elements per partition",
                   bad, job->tiles[1].width);
}

glia_status_t glia_nki_job_run(glia_nki_job_t *job) {
  if (job->skipped) return GLIA_OK;
  const glia_nki_opcode_t *opcode = job->instruction->opcode;
  GLIA_TRY(opcode->run ? opcode->run(job) : run_by_rows(job));
  for (int k = 0; k < GLIA_NKI_MAX_ROLES; k++) {
    if (!job->columns[k]) continue;
    move_columns(&job->scatter_into[k], job->columns[k], column_group(job), &job->tiles[k], false);
  }
  return GLIA_OK;
}

// ---- Rows ----

const float *glia_nki_load(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                           float *lane) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (tile->data) {
    return glia_nki_get_floats(tile, rows->first * tile->width, rows->count * tile->width, lane);
  }
  float value = (float)glia_nki_number(&job->instruction->operands[k]);
  int64_t count = rows->count * job->tiles[0].width;
  glia_nki_tile_t repeated = {(char *)&value, GLIA_NKI_F32, 2, 1, count, {1, count}, {0, 0}};
  return glia_nki_get_floats(&repeated, 0, count, lane);
}

int64_t *glia_nki_load_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                            int64_t *lane) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (tile->data) {
    glia_nki_get_bits(tile, rows->first * tile->width, rows->count * tile->width, lane);
    return lane;
  }
  int64_t bits = (uint32_t)job->instruction->operands[k].integer;
  for (int64_t i = rows->count * job->tiles[0].width - 1; i >= 0; i--) lane[i] = bits;
  return lane;
}

void glia_nki_store(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                    const float *values) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  glia_nki_put_floats(tile, rows->first * tile->width, rows->count * tile->width, values);
}

void glia_nki_store_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                         const int64_t *values) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  glia_nki_put_bits(tile, rows->first * tile->width, rows->count * tile->width, values);
}

float glia_nki_row_value(const glia_nki_job_t *job, int k, int64_t row) {
  const glia_nki_tile_t *tile = &job->tiles[k];
  if (!tile->data) return (float)glia_nki_number(&job->instruction->operands[k]);
  float value;
  return *glia_nki_get_floats(tile, row * tile->width, 1, &value);
}

float *glia_nki_accumulator(const glia_nki_job_t *job, int64_t row) {
  int64_t first =
      glia_nki_first_partition(job->machine->kernel, glia_nki_view(job->instruction, 0));
  int64_t engine = job->instruction->opcode->engine != GLIA_NKI_SCALAR;
  return &job->core->accumulators[engine * GLIA_NKI_PARTITIONS +
                                  ((first + row) & (GLIA_NKI_PARTITIONS - 1))];
}
