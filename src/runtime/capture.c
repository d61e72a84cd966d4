#include "runtime/capture.h"

#include "graph/verify.h"
#include "runtime/buffers.h"

static _Thread_local glia_capture_t *current;

glia_capture_t *glia_capture_current(void) {
  return current;
}

glia_status_t glia_capture_open(void) {
  if (current) return glia_fail(GLIA_INVALID, "this thread is already capturing a graph");
  current = glia_alloc(sizeof *current);
  return current ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

void glia_capture_close(void) {
  if (!current) return;
  glia_recording_release(&current->recording);
  glia_free(current->host_calls.items);
  glia_free(current);
  current = NULL;
}

// Gives each view a buffer of its own in the graph; the recording merges them by handle.
static glia_status_t add_host_call(glia_graph_t *graph, glia_instruction_t call, int64_t number) {
  int32_t *handles = GLIA_ARENA_NEW(&graph->arena, int32_t, call.view_count);
  glia_graph_append(graph, &call);
  if (!handles || graph->out_of_memory || !GLIA_RESERVE(current->host_calls, 1)) {
    return GLIA_OUT_OF_MEMORY;
  }
  for (int k = 0; k < call.view_count; k++) {
    glia_view_t *view = &graph->instructions.items[0].views[k];
    if (view->buffer < 0) continue;
    handles[graph->buffers.count] = view->buffer;
    view->buffer = glia_graph_add_buffer(graph, glia_buffers_get(view->buffer)->bytes, 0);
  }
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  GLIA_TRY(glia_graph_verify(graph));
  GLIA_TRY(glia_recording_add(&current->recording,
                              &(glia_addition_t){.graph = graph, .handles = handles}));
  current->host_calls.items[current->host_calls.count++] = number;
  return GLIA_OK;
}

glia_status_t glia_capture_add_host_call(int64_t call, const glia_view_t *views, int output_count,
                                         int view_count) {
  if (!current) return glia_fail(GLIA_INVALID, "this thread is not capturing a graph");
  glia_graph_t graph = {0};
  glia_instruction_t instruction = {
      .opcode = GLIA_OP_HOST_CALL,
      .output_count = output_count,
      .view_count = view_count,
      .attribute_count = 1,
      .origin = -1,
      .views = (glia_view_t *)views,
      .attributes = &(glia_number_t){.integer = current->host_calls.count}};
  glia_status_t status = add_host_call(&graph, instruction, call);
  glia_graph_release(&graph);
  return status;
}
