#include "graph/graph.h"

int32_t glia_graph_add_buffer(glia_graph_t *graph, int64_t bytes, int flags) {
  if (!graph->out_of_memory && GLIA_PUSH(graph->buffers, (glia_buffer_info_t){bytes, flags})) {
    return (int32_t)graph->buffers.count - 1;
  }
  graph->out_of_memory = true;
  return 0;
}

int32_t glia_graph_add_scalar(glia_graph_t *graph, glia_scalar_t scalar) {
  if (!graph->out_of_memory && GLIA_PUSH(graph->scalars, scalar)) {
    return (int32_t)graph->scalars.count - 1;
  }
  graph->out_of_memory = true;
  return 0;
}

static void *copy_array(glia_graph_t *graph, const void *items, int count, size_t item_bytes) {
  if (count == 0) return NULL;
  void *copy = glia_arena_copy(&graph->arena, items, (size_t)count * item_bytes);
  if (!copy) graph->out_of_memory = true;
  return copy;
}

void glia_graph_set(glia_graph_t *graph, glia_instruction_t *slot,
                    const glia_instruction_t *instruction) {
  glia_instruction_t copy = *instruction;
  copy.views = copy_array(graph, copy.views, copy.view_count, sizeof *copy.views);
  copy.attributes =
      copy_array(graph, copy.attributes, copy.attribute_count, sizeof *copy.attributes);
  copy.nodes = copy_array(graph, copy.nodes, copy.node_count, sizeof *copy.nodes);
  if (!graph->out_of_memory) *slot = copy;
}

void glia_graph_append(glia_graph_t *graph, const glia_instruction_t *instruction) {
  glia_instruction_t copy;
  glia_graph_set(graph, &copy, instruction);
  if (!graph->out_of_memory && !GLIA_PUSH(graph->instructions, copy)) graph->out_of_memory = true;
}

int64_t glia_graph_bytes(const glia_graph_t *graph) {
  return (int64_t)glia_arena_bytes(&graph->arena) +
         graph->instructions.capacity * (int64_t)sizeof(glia_instruction_t) +
         graph->buffers.capacity * (int64_t)sizeof(glia_buffer_info_t) +
         graph->scalars.capacity * (int64_t)sizeof(glia_scalar_t);
}

void glia_graph_reset(glia_graph_t *graph) {
  graph->instructions.count = graph->buffers.count = graph->scalars.count = 0;
  graph->out_of_memory = false;
  glia_arena_reset(&graph->arena);
}

void glia_graph_release(glia_graph_t *graph) {
  glia_free(graph->instructions.items);
  glia_free(graph->buffers.items);
  glia_free(graph->scalars.items);
  glia_arena_release(&graph->arena);
  *graph = (glia_graph_t){0};
}
