#include "runtime/call.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/hash.h"
#include "compiler/stochastic.h"
#include "graph/table.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "runtime/buffers.h"
#include "runtime/capture.h"
#include "runtime/config.h"
#include "runtime/queue.h"

// Lowering knows buffers by their numbers in its graph, and the host program by their handles. A
// call's views are renumbered in place, and afterwards put back.
typedef struct renumbered {
  glia_view_t *view;
  int32_t handle;
} renumbered_t;

static GLIA_ARRAY(renumbered_t) arguments;
static glia_handle_list_t handles;  // of the graph's buffers

// The results live in the graph's arena after the lock is gone, so each thread has its own graph.
static _Thread_local glia_graph_t thread_graph;
static _Thread_local bool thread_known;
static pthread_key_t thread_key;

static void release_graph(void *graph) {
  glia_graph_release(graph);
}

static glia_graph_t *fresh_graph(void) {
  static bool has_key;
  if (!thread_known) {
    has_key = has_key || pthread_key_create(&thread_key, release_graph) == 0;
    thread_known = has_key && pthread_setspecific(thread_key, &thread_graph) == 0;
  }
  glia_graph_reset(&thread_graph);
  return &thread_graph;
}

static bool collect_views(const glia_value_t *values, int64_t count) {
  for (const glia_value_t *value = values; value < values + count; value++) {
    if (value->kind == GLIA_VALUE_LIST && !collect_views(value->items, value->count)) return false;
    if (value->kind == GLIA_VALUE_TENSOR &&
        !GLIA_PUSH(arguments, (renumbered_t){value->tensor, value->tensor->buffer})) {
      return false;
    }
  }
  return true;
}

static glia_status_t renumber_arguments(glia_graph_t *graph, const glia_call_t *call) {
  handles.handles.count = 0;
  if (!collect_views(call->arguments, call->argument_count)) return GLIA_OUT_OF_MEMORY;
  for (int64_t i = 0; i < arguments.count; i++) {
    glia_view_t *view = arguments.items[i].view;
    int32_t handle = arguments.items[i].handle < 0 ? GLIA_NO_HANDLE : arguments.items[i].handle;
    int64_t bytes = handle == GLIA_NO_HANDLE ? 0 : glia_buffers_get(handle)->bytes;
    if (!glia_view_fits(view, bytes)) {
      return glia_fail(GLIA_INVALID,
                       "%s: a tensor reaches outside its storage, which has %" PRId64 " bytes",
                       glia_operator_info(call->op)->name, bytes);
    }
    view->buffer = glia_handle_list_find(&handles, handle);
    if (view->buffer >= 0) continue;
    view->buffer = glia_graph_add_buffer(graph, bytes, GLIA_BUFFER_INPUT | GLIA_BUFFER_OUTPUT);
    if (graph->out_of_memory || !glia_handle_list_add(&handles, handle)) return GLIA_OUT_OF_MEMORY;
  }
  return GLIA_OK;
}

static void name_results(glia_value_t *values, int64_t count) {
  for (glia_value_t *value = values; value < values + count; value++) {
    if (value->kind == GLIA_VALUE_LIST) name_results(value->items, value->count);
    if (value->kind == GLIA_VALUE_TENSOR) {
      value->tensor->buffer = handles.handles.items[value->tensor->buffer];
    }
  }
}

static glia_status_t record(int device, const glia_graph_t *graph, bool lazy) {
  int64_t first_new = handles.handles.count;
  if (!GLIA_RESERVE(handles.handles, graph->buffers.count - first_new)) return GLIA_OUT_OF_MEMORY;
  int32_t *all = handles.handles.items;
  for (int64_t b = first_new; b < graph->buffers.count; b++) all[b] = GLIA_NO_HANDLE;
  glia_addition_t addition = {.graph = graph, .handles = all, .lazy = lazy};
  glia_capture_t *capture = glia_capture_current();
  glia_status_t status = capture ? GLIA_OK : glia_queue_make_room(&addition);
  for (int64_t b = first_new; b < graph->buffers.count && status == GLIA_OK; b++) {
    const glia_buffer_info_t *buffer = &graph->buffers.items[b];
    if (buffer->flags) status = glia_buffers_create(device, buffer->bytes, !capture, &all[b]);
  }
  if (status == GLIA_OK && graph->instructions.count > 0) {
    status =
        capture ? glia_recording_add(&capture->recording, &addition) : glia_queue_add(&addition);
  }
  for (int64_t b = first_new; b < graph->buffers.count && status != GLIA_OK; b++) {
    if (all[b] != GLIA_NO_HANDLE) glia_buffers_disown(all[b]);
  }
  return status;
}

// PyTorch's own kernel uses the CPU's bfloat16 matrix unit. That pays for the cut in the fused
// program once a product is large in every direction.
static bool is_faster_on_the_host(const glia_graph_t *graph) {
  enum { LEAST_SIZE = 32, LEAST_PRODUCTS = 1 << 24 };
  const glia_instruction_t *matmul = graph->instructions.items;
  if (!glia_config.delegate_bf16_matmul || graph->instructions.count != 1 ||
      matmul->opcode != GLIA_OP_MATMUL) {
    return false;
  }
  const glia_view_t *c = matmul->views, *a = glia_inputs(matmul);
  return a->dtype == GLIA_BF16 && c->dtype == GLIA_BF16 &&
         glia_min(glia_min(c->shape[1], c->shape[2]), a->shape[2]) >= LEAST_SIZE &&
         glia_view_count(c) >= LEAST_PRODUCTS / a->shape[2];
}

static void apply_rounding(glia_graph_t *graph, bool lazy) {
  bool stochastic = lazy ? glia_config.lazy_stochastic_rounding : glia_config.stochastic_rounding;
  if (stochastic) glia_round_stochastically(graph, glia_config.rounding_seed);
  if (lazy && glia_config.lazy_precision != GLIA_PRECISION_FULL) {
    glia_round_to_precision(graph, glia_config.lazy_precision, stochastic,
                            glia_config.rounding_seed);
  }
}

static glia_status_t lower_and_record(int device, glia_call_t *call) {
  glia_graph_t *graph = fresh_graph();
  GLIA_TRY(renumber_arguments(graph, call));
  bool accepted = glia_lower(graph, call);
  if (accepted) apply_rounding(graph, call->lazy);
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  if (!accepted) return GLIA_UNSUPPORTED;
  if (!call->has_no_fallback && is_faster_on_the_host(graph)) return GLIA_UNSUPPORTED;
  if (glia_config.verify && glia_graph_verify(graph) != GLIA_OK) {
    return glia_fail(GLIA_INVALID, "%s: %s", glia_operator_info(call->op)->name, glia_message());
  }
  GLIA_TRY(record(device, graph, call->lazy));
  name_results(call->results, GLIA_MAX_RESULTS);
  return GLIA_OK;
}

glia_status_t glia_call_record(int device, glia_call_t *call) {
  glia_random_state_t *generator = call->random, random = {0};
  // A capture draws from a generator of its own, and leaves the real one to each later run.
  glia_capture_t *capture = glia_capture_current();
  glia_random_state_t *source = capture ? &capture->random : generator;
  if (source) random = *source;
  call->random = &random;
  for (int r = 0; r < GLIA_MAX_RESULTS; r++) call->results[r].kind = GLIA_VALUE_NONE;

  glia_status_t status = lower_and_record(device, call);

  for (int64_t i = 0; i < arguments.count; i++) {
    arguments.items[i].view->buffer = arguments.items[i].handle;
  }
  arguments.count = 0;
  call->random = generator;
  if (source && status == GLIA_OK) *source = random;
  return status;
}

// The same in every process, so that graphs with different host calls have different words.
static int origin_of(const glia_host_call_t *call) {
  uint64_t hash = 0;
  for (const char *c = call->name; *c; c++) hash = glia_hash_mix(hash, (unsigned char)*c);
  return -1 - (int)(hash >> 34);
}

// Gives each view a buffer of its own in the graph; the recording merges them by handle.
static glia_status_t record_host(glia_graph_t *graph, glia_host_call_t *call, bool lazy) {
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  const glia_instruction_t *instruction = graph->instructions.items;
  int32_t *owners = GLIA_ARENA_NEW(&graph->arena, int32_t, instruction->view_count);
  if (!owners) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < instruction->view_count; k++) {
    glia_view_t *view = &instruction->views[k];
    if (view->buffer < 0) continue;
    owners[graph->buffers.count] = view->buffer;
    view->buffer = glia_graph_add_buffer(graph, glia_buffers_get(view->buffer)->bytes, 0);
  }
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  GLIA_TRY(glia_graph_verify(graph));
  glia_addition_t addition = {
      .graph = graph, .handles = owners, .host_calls = &call, .host_call_count = 1, .lazy = lazy};
  glia_capture_t *capture = glia_capture_current();
  if (capture) return glia_recording_add(&capture->recording, &addition);
  GLIA_TRY(glia_queue_make_room(&addition));
  return glia_queue_add(&addition);
}

glia_status_t glia_call_record_host(glia_host_call_t *call, const glia_view_t *views,
                                    int output_count, int view_count, bool lazy) {
  glia_graph_t graph = {0};
  glia_graph_append(&graph, &(glia_instruction_t){.opcode = GLIA_OP_HOST_CALL,
                                                  .output_count = output_count,
                                                  .view_count = view_count,
                                                  .attribute_count = 1,
                                                  .origin = origin_of(call),
                                                  .views = (glia_view_t *)views,
                                                  .attributes = &(glia_number_t){0}});
  call->holds++;
  glia_status_t status = record_host(&graph, call, lazy);
  glia_graph_release(&graph);
  if (status == GLIA_PAUSED) {
    call->holds--;
  } else {
    glia_host_call_drop(call);
  }
  return status;
}
