#include "runtime/call.h"

#include <inttypes.h>
#include <pthread.h>

#include "compiler/stochastic.h"
#include "graph/table.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "runtime/capture.h"
#include "runtime/mirrors.h"
#include "runtime/storage.h"

// The results live in the graph's arena after the lock is gone, so each thread has its own graph.
static _Thread_local glia_graph_t thread_graph;
static _Thread_local bool thread_known;
static pthread_key_t thread_key;  // frees it when the thread ends
static bool has_key;

static void release_graph(void *graph) {
  glia_graph_release(graph);
}

static void create_key(void) {
  has_key = pthread_key_create(&thread_key, release_graph) == 0;
}

static glia_graph_t *fresh_graph(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!thread_known) {
    pthread_once(&once, create_key);
    thread_known = has_key && pthread_setspecific(thread_key, &thread_graph) == 0;
  }
  glia_graph_reset(&thread_graph);
  return &thread_graph;
}

void glia_call_scratch_release(glia_call_scratch_t *scratch) {
  glia_free(scratch->arguments.items);
  glia_handle_list_release(&scratch->buffers);
}

static bool collect_views(glia_call_scratch_t *scratch, const glia_value_t *values, int64_t count) {
  for (const glia_value_t *value = values; value < values + count; value++) {
    if (value->kind == GLIA_VALUE_LIST && !collect_views(scratch, value->items, value->count))
      return false;
    if (value->kind == GLIA_VALUE_TENSOR &&
        !GLIA_PUSH(scratch->arguments, (glia_renumbered_t){value->tensor, value->tensor->buffer})) {
      return false;
    }
  }
  return true;
}

static glia_status_t renumber_arguments(glia_context_t *context, glia_graph_t *graph,
                                        const glia_call_t *call) {
  glia_call_scratch_t *scratch = &context->call;
  scratch->buffers.handles.count = 0;
  if (!collect_views(scratch, call->arguments, call->argument_count)) return GLIA_OUT_OF_MEMORY;
  for (int64_t i = 0; i < scratch->arguments.count; i++) {
    glia_view_t *view = scratch->arguments.items[i].view;
    int32_t handle = scratch->arguments.items[i].handle < 0 ? GLIA_NO_HANDLE
                                                            : scratch->arguments.items[i].handle;
    int64_t bytes =
        handle == GLIA_NO_HANDLE ? 0 : glia_buffers_get(&context->memory, handle)->bytes;
    if (!glia_view_fits(view, bytes)) {
      return glia_fail(GLIA_INVALID,
                       "%s: a tensor reaches outside its storage, which has %" PRId64 " bytes",
                       glia_operator_info(call->op)->name, bytes);
    }
    view->buffer = glia_handle_list_find(&scratch->buffers, handle);
    if (view->buffer >= 0) continue;
    view->buffer = glia_graph_add_buffer(graph, bytes, GLIA_BUFFER_INPUT | GLIA_BUFFER_OUTPUT);
    if (graph->out_of_memory || !glia_handle_list_add(&scratch->buffers, handle))
      return GLIA_OUT_OF_MEMORY;
  }
  return GLIA_OK;
}

static void name_results(const int32_t *handles, glia_value_t *values, int64_t count) {
  for (glia_value_t *value = values; value < values + count; value++) {
    if (value->kind == GLIA_VALUE_LIST) name_results(handles, value->items, value->count);
    if (value->kind == GLIA_VALUE_TENSOR) {
      value->tensor->buffer = handles[value->tensor->buffer];
    }
  }
}

static glia_status_t add(glia_context_t *context, const glia_addition_t *addition) {
  glia_capture_t *capture = glia_capture_current(context);
  return capture ? glia_recording_add(&capture->recording, addition)
                 : glia_mirrors_add(context, addition);
}

glia_status_t glia_call_add(glia_context_t *context, const glia_addition_t *addition) {
  if (!glia_capture_current(context)) GLIA_TRY(glia_queue_make_room(context, addition));
  return add(context, addition);
}

// The results' buffers are made only once the queue has room, since making room may pause.
static glia_status_t record(glia_context_t *context, int device, const glia_graph_t *graph,
                            const glia_call_t *call) {
  glia_handle_list_t *list = &context->call.buffers;
  int64_t first_new = list->handles.count;
  if (!GLIA_RESERVE(list->handles, graph->buffers.count - first_new)) return GLIA_OUT_OF_MEMORY;
  int32_t *all = list->handles.items;
  for (int64_t b = first_new; b < graph->buffers.count; b++) all[b] = GLIA_NO_HANDLE;
  glia_addition_t addition = {.graph = graph, .handles = all, .lazy = call->lazy};
  // Declined, a _foreach_ operator writes its tensors one at a time, and each sees those before it.
  bool is_foreach =
      strncmp(glia_operator_info(call->op)->name, "_foreach_", strlen("_foreach_")) == 0;
  if (glia_mirrors_conflict(context, &addition, is_foreach)) return GLIA_UNSUPPORTED;
  if (!glia_capture_current(context)) GLIA_TRY(glia_queue_make_room(context, &addition));
  glia_status_t status = GLIA_OK;
  for (int64_t b = first_new; b < graph->buffers.count && status == GLIA_OK; b++) {
    const glia_buffer_info_t *buffer = &graph->buffers.items[b];
    if (buffer->flags) status = glia_storage_create(context, device, buffer->bytes, &all[b]);
  }
  if (status == GLIA_OK && graph->instructions.count > 0) status = add(context, &addition);
  for (int64_t b = first_new; b < graph->buffers.count && status != GLIA_OK; b++) {
    if (all[b] != GLIA_NO_HANDLE) glia_storage_free(context, all[b]);
  }
  return status;
}

// PyTorch's own kernel uses the CPU's bfloat16 matrix unit. That pays for the lost
// epilogue once a product is large in every direction.
static bool is_faster_on_the_host(const glia_config_t *config, const glia_graph_t *graph) {
  enum { LEAST_SIZE = 32, LEAST_PRODUCTS = 1 << 24 };
  const glia_instruction_t *matmul = graph->instructions.items;
  if (!config->delegate_bf16_matmul || graph->instructions.count != 1 ||
      matmul->opcode != GLIA_OP_MATMUL) {
    return false;
  }
  const glia_view_t *c = matmul->views, *a = glia_inputs(matmul);
  return a->dtype == GLIA_BF16 && c->dtype == GLIA_BF16 &&
         glia_min(glia_min(c->shape[1], c->shape[2]), a->shape[2]) >= LEAST_SIZE &&
         glia_view_count(c) >= LEAST_PRODUCTS / a->shape[2];
}

static void apply_rounding(const glia_config_t *config, glia_graph_t *graph, bool lazy) {
  bool stochastic = lazy ? config->lazy_stochastic_rounding : config->stochastic_rounding;
  if (stochastic) glia_round_stochastically(graph, config->rounding_seed);
  if (lazy && config->lazy_precision != GLIA_PRECISION_FULL) {
    glia_round_to_precision(graph, config->lazy_precision, stochastic, config->rounding_seed);
  }
}

static glia_status_t lower_and_record(glia_context_t *context, int device, glia_call_t *call) {
  glia_graph_t *graph = fresh_graph();
  GLIA_TRY(renumber_arguments(context, graph, call));
  bool accepted = glia_lower(graph, call);
  if (accepted) apply_rounding(&context->config, graph, call->lazy);
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  if (!accepted) return GLIA_UNSUPPORTED;
  if (context->executor.host_product && is_faster_on_the_host(&context->config, graph))
    graph->instructions.items->attributes[0].integer = GLIA_PRODUCT_ON_HOST;
  if (context->config.verify && glia_graph_verify(graph) != GLIA_OK) {
    return glia_fail(GLIA_INVALID, "%s: %s", glia_operator_info(call->op)->name, glia_message());
  }
  GLIA_TRY(record(context, device, graph, call));
  name_results(context->call.buffers.handles.items, call->results, GLIA_MAX_RESULTS);
  return GLIA_OK;
}

glia_status_t glia_call_record(glia_context_t *context, int device, glia_call_t *call) {
  glia_random_state_t *generator = call->random, random = {0};
  // A capture draws from a generator of its own, and leaves the real one to each later run.
  glia_capture_t *capture = glia_capture_current(context);
  glia_random_state_t *source = capture ? &capture->random : generator;
  if (source) random = *source;
  call->random = &random;
  for (int r = 0; r < GLIA_MAX_RESULTS; r++) call->results[r].kind = GLIA_VALUE_NONE;

  glia_status_t status = lower_and_record(context, device, call);

  glia_call_scratch_t *scratch = &context->call;
  for (int64_t i = 0; i < scratch->arguments.count; i++) {
    scratch->arguments.items[i].view->buffer = scratch->arguments.items[i].handle;
  }
  scratch->arguments.count = 0;
  call->random = generator;
  if (source && status == GLIA_OK) *source = random;
  return status;
}
