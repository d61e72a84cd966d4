#include "graph/difference.h"

#include <inttypes.h>

#include "graph/table.h"

static bool same_operator(const glia_instruction_t *a, const glia_instruction_t *b) {
  return a->opcode == b->opcode && a->origin == b->origin && a->view_count == b->view_count;
}

// An operand whose shape or type differs, inputs first; or -1.
static int find_other_shape(const glia_instruction_t *a, const glia_instruction_t *b) {
  for (int i = 0; i < a->view_count; i++) {
    int k = (a->output_count + i) % a->view_count;
    if (a->views[k].dtype != b->views[k].dtype ||
        !glia_view_same_shape(&a->views[k], &b->views[k])) {
      return k;
    }
  }
  return -1;
}

static int64_t common_length(const glia_graph_t *a, const glia_graph_t *b) {
  return glia_min(a->instructions.count, b->instructions.count);
}

int64_t glia_graph_likeness(const glia_graph_t *graph, const glia_graph_t *earlier) {
  const glia_instruction_t *a = graph->instructions.items, *b = earlier->instructions.items;
  int64_t length = common_length(graph, earlier), head = 0, tail = 0, shapes = 0;
  for (; head < length && same_operator(&a[head], &b[head]); head++) {
    shapes += find_other_shape(&a[head], &b[head]) < 0;
  }
  while (head + tail < length && same_operator(&a[graph->instructions.count - 1 - tail],
                                               &b[earlier->instructions.count - 1 - tail])) {
    tail++;
  }
  int64_t unmatched = graph->instructions.count + earlier->instructions.count - 2 * (head + tail);
  return shapes - unmatched * (graph->instructions.count + 1);
}

static const char *name_of(const glia_instruction_t *instruction,
                           glia_origin_name_fn *origin_name) {
  const char *name = origin_name(instruction->origin);
  return name ? name : glia_opcodes[instruction->opcode].name;
}

static void print_shape(glia_text_t *text, const glia_view_t *view) {
  glia_text_print(text, "%s[", glia_dtype_name(view->dtype));
  for (int d = 0; d < view->ndim; d++) {
    glia_text_print(text, "%s%" PRId64, d ? ", " : "", view->shape[d]);
  }
  glia_text_print(text, "]");
}

// What differs between two instructions of one operator on the same shapes, or NULL.
static const char *find_other_detail(const glia_instruction_t *a, const glia_instruction_t *b) {
  for (int k = 0; k < a->view_count; k++) {
    glia_view_t view = a->views[k];
    view.buffer = b->views[k].buffer;
    if (view.offset != b->views[k].offset) return "works on another slice of a tensor";
    if (!glia_view_equal(&view, &b->views[k])) return "has an operand with other strides";
    if (a->views[k].buffer != b->views[k].buffer) return "is given another of the graph's tensors";
  }
  bool same = a->node_count == b->node_count;
  for (int i = 0; same && i < a->attribute_count; i++) {
    same = a->attributes[i].integer == b->attributes[i].integer;
  }
  for (int n = 0; same && n < a->node_count; n++) {
    same = a->nodes[n].kind == b->nodes[n].kind && a->nodes[n].function == b->nodes[n].function;
  }
  return same ? NULL : "has other arguments";
}

static void print_other_buffers(glia_text_t *text, const glia_graph_t *graph,
                                const glia_graph_t *earlier) {
  int flags = 0;
  for (int64_t b = 0; b < glia_min(graph->buffers.count, earlier->buffers.count); b++) {
    flags |= graph->buffers.items[b].flags ^ earlier->buffers.items[b].flags;
  }
  glia_text_print(text, "the operators and shapes are the same, but %s",
                  flags & GLIA_BUFFER_OUTPUT ? "other results are still in use afterwards"
                                             : "its inputs are parts of other tensors");
}

void glia_graph_print_difference(glia_text_t *text, const glia_graph_t *graph,
                                 const glia_graph_t *earlier, glia_origin_name_fn *origin_name) {
  const glia_instruction_t *a = graph->instructions.items, *b = earlier->instructions.items;
  int64_t length = common_length(graph, earlier), head = 0;
  while (head < length && same_operator(&a[head], &b[head])) head++;
  for (int64_t i = 0; i < head; i++) {
    int k = find_other_shape(&a[i], &b[i]);
    if (k < 0) continue;
    glia_text_print(text, "operation %" PRId64 " (%s) has ", i + 1, name_of(&a[i], origin_name));
    print_shape(text, &a[i].views[k]);
    glia_text_print(text, " in place of ");
    print_shape(text, &b[i].views[k]);
    return;
  }
  if (head < length) {
    glia_text_print(text, "operation %" PRId64 " is %s in place of %s", head + 1,
                    name_of(&a[head], origin_name), name_of(&b[head], origin_name));
    if (graph->instructions.count == earlier->instructions.count) return;
    glia_text_print(text, ", and ");
  }
  if (graph->instructions.count != earlier->instructions.count) {
    glia_text_print(text, "the count of operations is %" PRId64 " in place of %" PRId64,
                    graph->instructions.count, earlier->instructions.count);
    return;
  }
  for (int64_t i = 0; i < length; i++) {
    const char *detail = find_other_detail(&a[i], &b[i]);
    if (!detail) continue;
    glia_text_print(text, "operation %" PRId64 " (%s) %s", i + 1, name_of(&a[i], origin_name),
                    detail);
    return;
  }
  print_other_buffers(text, graph, earlier);
}
