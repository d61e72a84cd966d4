// The public API's tensors: views, by handle, of buffers that they own together.
#include <inttypes.h>
#include <stdio.h>

#include "api/handles.h"
#include "api/public.h"
#include "graph/verify.h"
#include "lower/layout.h"
#include "memory/buffers.h"
#include "runtime/capture.h"

_Static_assert((int)GLIA_MAX_RANK <= (int)GLIA_MAX_DIMS, "a view holds any public tensor");

typedef struct storage {
  int64_t tensors;
  bool is_placeholder;
} storage_t;

typedef struct tensor {
  uint64_t id;
  glia_view_t view;
  storage_t *storage;
  const char *builder;  // the `this_thread` of the one that made it while building a graph, or NULL
} tensor_t;

static glia_handles_t table;
static _Thread_local char this_thread;

static const glia_type_t types[GLIA_DTYPE_COUNT] = {
    [GLIA_F32] = GLIA_TYPE_FLOAT32, [GLIA_F64] = GLIA_TYPE_FLOAT64,
    [GLIA_F16] = GLIA_TYPE_FLOAT16, [GLIA_BF16] = GLIA_TYPE_BFLOAT16,
    [GLIA_I64] = GLIA_TYPE_INT64,   [GLIA_I32] = GLIA_TYPE_INT32,
    [GLIA_I16] = GLIA_TYPE_INT16,   [GLIA_I8] = GLIA_TYPE_INT8,
    [GLIA_U8] = GLIA_TYPE_UINT8,    [GLIA_BOOL] = GLIA_TYPE_BOOL,
};

glia_status_t glia_type_to_dtype(glia_type_t type, glia_dtype_t *out_dtype) {
  int found = 0;
  while (found < GLIA_DTYPE_COUNT && types[found] != type) found++;
  GLIA_REQUIRE(found < GLIA_DTYPE_COUNT, "%d is not a glia_type_t", (int)type);
  *out_dtype = (glia_dtype_t)found;
  return GLIA_OK;
}

void glia_describe_view(char *out, size_t bytes, const glia_view_t *view) {
  char shape[GLIA_MAX_DIMS * 24] = "";
  for (int d = 0, at = 0; d < view->ndim; d++) {
    at += snprintf(shape + at, sizeof shape - (size_t)at, "%s%" PRId64, d ? ", " : "",
                   view->shape[d]);
  }
  (void)snprintf(out, bytes, "%s[%s]", glia_dtype_name(view->dtype), shape);
}

// ---- The table ----

static glia_status_t find(glia_tensor_t handle, tensor_t **out_tensor) {
  GLIA_REQUIRE(handle.id, "the tensor's handle is zero");
  *out_tensor = glia_handles_find(&table, handle.id);
  GLIA_REQUIRE(*out_tensor, "the tensor has been freed, or its handle is not a tensor's");
  GLIA_REQUIRE(!(*out_tensor)->builder || (*out_tensor)->builder == &this_thread,
               "the tensor belongs to a graph that another thread is building");
  return GLIA_OK;
}

glia_status_t glia_tensors_find(glia_tensor_t tensor, glia_view_t *out_view) {
  tensor_t *found;
  GLIA_TRY(find(tensor, &found));
  *out_view = found->view;
  return GLIA_OK;
}

// Without a storage to share, it gets a new one.
static glia_status_t add(storage_t *shared, glia_view_t view, glia_tensor_t *out_handle) {
  storage_t *storage = shared ? shared : glia_alloc(sizeof *storage);
  tensor_t *tensor = storage ? glia_alloc(sizeof *tensor) : NULL;
  out_handle->id = tensor ? glia_handles_add(&table, tensor) : 0;
  if (!out_handle->id) {
    if (!shared) glia_free(storage);
    glia_free(tensor);
    return GLIA_OUT_OF_MEMORY;
  }
  bool builds = glia_capture_current(&glia_process) != NULL;
  if (!shared) storage->is_placeholder = builds;
  storage->tensors++;
  *tensor = (tensor_t){out_handle->id, view, storage, builds ? &this_thread : NULL};
  return GLIA_OK;
}

static void destroy(tensor_t *tensor) {
  glia_handles_remove(&table, tensor->id);
  if (--tensor->storage->tensors == 0) {
    if (tensor->view.buffer >= 0) glia_buffer_free(tensor->view.buffer);
    glia_free(tensor->storage);
  }
  glia_free(tensor);
}

glia_status_t glia_tensors_reserve(glia_tensor_t *out_tensors, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (add(NULL, GLIA_NO_VIEW, &out_tensors[i]) == GLIA_OK) continue;
    glia_tensors_discard(out_tensors, i);
    return GLIA_OUT_OF_MEMORY;
  }
  return GLIA_OK;
}

void glia_tensors_fill(glia_tensor_t tensor, const glia_view_t *view) {
  ((tensor_t *)glia_handles_find(&table, tensor.id))->view = *view;
}

void glia_tensors_discard(glia_tensor_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensors[i].id) destroy(glia_handles_find(&table, tensors[i].id));
    tensors[i].id = 0;
  }
}

bool glia_tensors_is_placeholder(glia_tensor_t tensor) {
  return ((const tensor_t *)glia_handles_find(&table, tensor.id))->storage->is_placeholder;
}

void glia_tensors_discard_built(void) {
  for (int64_t i = 0; i < table.slots.count; i++) {
    tensor_t *tensor = table.slots.items[i].object;
    if (tensor && tensor->builder == &this_thread) destroy(tensor);
  }
}

// ---- Making and freeing ----

static glia_status_t read_shape(glia_type_t type, int rank, const int64_t *shape,
                                glia_view_t *out_view) {
  glia_dtype_t dtype;
  GLIA_TRY(glia_type_to_dtype(type, &dtype));
  GLIA_REQUIRE(rank >= 0 && rank <= GLIA_MAX_RANK, "a tensor has 0 to %d dimensions, not %d",
               GLIA_MAX_RANK, rank);
  GLIA_REQUIRE(shape || rank == 0, "the shape is NULL");
  for (int d = 0; d < rank; d++) {
    GLIA_REQUIRE(shape[d] >= 0, "dimension %d has the negative size %" PRId64, d, shape[d]);
  }
  GLIA_REQUIRE(glia_shape_is_sane(rank, shape), "a tensor's size overflows 64 bits");
  *out_view = glia_view_contiguous(GLIA_ABSENT, dtype, rank, shape);
  return GLIA_OK;
}

static glia_status_t create(glia_view_t view, glia_tensor_t *out_tensor) {
  GLIA_TRY(glia_tensors_reserve(out_tensor, 1));
  glia_status_t status = glia_buffer_create(0, glia_view_end(&view), &view.buffer);
  if (status == GLIA_OK) {
    glia_tensors_fill(*out_tensor, &view);
    const glia_arg_t self = {GLIA_ARG_TENSOR, .tensor = *out_tensor};
    status = glia_operator_call("zero_", &self, 1, NULL, 0);
  }
  if (status != GLIA_OK) glia_tensors_discard(out_tensor, 1);
  return status;
}

glia_status_t glia_tensor_create(glia_type_t type, int rank, const int64_t *shape,
                                 glia_tensor_t *out_tensor) {
  GLIA_REQUIRE(out_tensor, "out_tensor is NULL");
  out_tensor->id = 0;
  glia_view_t view;
  GLIA_TRY(read_shape(type, rank, shape, &view));
  GLIA_RETURN_LOCKED(create(view, out_tensor));
}

glia_status_t glia_tensor_describe(glia_tensor_t tensor, glia_tensor_info_t *out_info) {
  GLIA_REQUIRE(out_info, "out_info is NULL");
  glia_view_t view;
  GLIA_TRY(glia_enter());
  GLIA_TRY(glia_leave(glia_tensors_find(tensor, &view)));
  *out_info =
      (glia_tensor_info_t){.type = types[view.dtype], .rank = view.ndim, .offset = view.offset};
  for (int d = 0; d < view.ndim; d++) {
    out_info->shape[d] = view.shape[d];
    out_info->strides[d] = view.stride[d];
  }
  return GLIA_OK;
}

static glia_status_t add_view(glia_tensor_t base, glia_view_t view, glia_tensor_t *out_tensor) {
  tensor_t *found;
  GLIA_TRY(find(base, &found));
  GLIA_REQUIRE(view.dtype == found->view.dtype, "a view of a %s tensor cannot be %s",
               glia_dtype_name(found->view.dtype), glia_dtype_name(view.dtype));
  view.buffer = found->view.buffer;
  int64_t bytes = glia_buffers_get(&glia_process.memory, view.buffer)->bytes;
  GLIA_REQUIRE(glia_view_fits(&view, bytes),
               "the view reaches outside its storage, which has %" PRId64 " elements",
               bytes / glia_dtype_size(view.dtype));
  return add(found->storage, view, out_tensor);
}

glia_status_t glia_tensor_view(glia_tensor_t base, const glia_tensor_info_t *info,
                               glia_tensor_t *out_tensor) {
  GLIA_REQUIRE(out_tensor, "out_tensor is NULL");
  out_tensor->id = 0;
  GLIA_REQUIRE(info, "info is NULL");
  glia_view_t view;
  GLIA_TRY(read_shape(info->type, info->rank, info->shape, &view));
  view.offset = info->offset;
  for (int d = 0; d < view.ndim; d++) {
    view.stride[d] = info->strides[d];
    GLIA_REQUIRE(
        view.stride[d] >= 0 && view.stride[d] <= GLIA_MAX_EXTENT / glia_max(view.shape[d], 1),
        "dimension %d has the stride %" PRId64 ", which is negative or too large", d,
        view.stride[d]);
  }
  GLIA_RETURN_LOCKED(add_view(base, view, out_tensor));
}

static glia_status_t free_tensor(glia_tensor_t tensor) {
  tensor_t *found;
  GLIA_TRY(find(tensor, &found));
  destroy(found);
  return GLIA_OK;
}

glia_status_t glia_tensor_free(glia_tensor_t tensor) {
  if (!tensor.id) return GLIA_OK;
  GLIA_RETURN_LOCKED(free_tensor(tensor));
}

// ---- Contents ----

// Copies in row-major order, from the view to `read` or from `written` to the view.
static void transfer(const glia_view_t *view, char *memory, char *read, const char *written) {
  int64_t size = glia_dtype_size(view->dtype), count = glia_view_count(view), run = 1;
  int outer = view->ndim;
  while (outer > 0 && view->stride[outer - 1] == run) run *= view->shape[--outer];
  for (int64_t first = 0; first < count; first += run) {
    int64_t at = view->offset, rest = first / run;
    for (int d = outer - 1; d >= 0; d--) {
      at += rest % view->shape[d] * view->stride[d];
      rest /= view->shape[d];
    }
    if (read) {
      memcpy(read + first * size, memory + at * size, (size_t)(run * size));
    } else if (view->dtype == GLIA_BOOL) {  // kernels rely on 0 and 1
      for (int64_t i = 0; i < run; i++) memory[at + i] = (char)(written[first + i] != 0);
    } else {
      memcpy(memory + at * size, written + first * size, (size_t)(run * size));
    }
  }
}

static glia_status_t find_contents(glia_tensor_t tensor, const void *data, size_t bytes,
                                   glia_view_t *out_view) {
  GLIA_TRY(glia_tensors_find(tensor, out_view));
  GLIA_REQUIRE(!glia_capture_current(&glia_process),
               "no tensor can be read or written while a graph is built");
  int64_t needed = glia_view_count(out_view) * glia_dtype_size(out_view->dtype);
  GLIA_REQUIRE(bytes == (size_t)needed, "the tensor has %" PRId64 " bytes, not %zu", needed, bytes);
  GLIA_REQUIRE(data || bytes == 0, "the data is NULL");
  return GLIA_OK;
}

static glia_status_t write_tensor(glia_tensor_t tensor, const void *data, size_t bytes) {
  glia_view_t view;
  GLIA_TRY(find_contents(tensor, data, bytes, &view));
  if (bytes == 0) return GLIA_OK;
  GLIA_REQUIRE(!glia_view_may_overlap_itself(&view),
               "a tensor whose elements may share memory cannot be written");
  bool whole = (int64_t)bytes == glia_buffers_get(&glia_process.memory, view.buffer)->bytes;
  void *memory;
  GLIA_TRY(glia_buffer_map(view.buffer, whole ? GLIA_ACCESS_REPLACE : GLIA_ACCESS_UPDATE, &memory));
  transfer(&view, memory, NULL, data);
  return GLIA_OK;
}

glia_status_t glia_tensor_write(glia_tensor_t tensor, const void *data, size_t bytes) {
  GLIA_RETURN_LOCKED(write_tensor(tensor, data, bytes));
}

static glia_status_t read_tensor(glia_tensor_t tensor, void *out_data, size_t bytes) {
  glia_view_t view;
  GLIA_TRY(find_contents(tensor, out_data, bytes, &view));
  GLIA_TRY(glia_queue_prepare_read(view.buffer));
  if (bytes == 0) return GLIA_OK;
  void *memory;
  GLIA_TRY(glia_buffer_map(view.buffer, GLIA_ACCESS_READ, &memory));
  transfer(&view, memory, out_data, NULL);
  return GLIA_OK;
}

glia_status_t glia_tensor_read(glia_tensor_t tensor, void *out_data, size_t bytes) {
  GLIA_RETURN_LOCKED(read_tensor(tensor, out_data, bytes));
}
