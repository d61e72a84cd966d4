#include "graph/encode.h"

enum { ENDING_WORDS = 3, MAX_VIEW_WORDS = 2 + 2 * GLIA_MAX_DIMS };

_Static_assert(GLIA_MAX_NODES <= 128 && GLIA_FN_COUNT <= 128 && GLIA_DTYPE_COUNT <= 16,
               "a node's fields must fit their bits");

static int64_t pair(uint32_t low, int32_t high) {
  return (int64_t)((uint64_t)(uint32_t)high << 32 | low);
}

static int64_t *encode_view(int64_t *out, const glia_view_t *view, const glia_placement_t *places) {
  glia_placement_t place = {.buffer = view->buffer};
  if (places && view->buffer >= 0) place = places[view->buffer];
  *out++ = pair(view->dtype | (uint32_t)view->ndim << 8, place.buffer);
  *out++ = view->offset + (place.shift ? place.shift / glia_dtype_size(view->dtype) : 0);
  for (int d = 0; d < view->ndim; d++) {
    *out++ = view->shape[d];
    *out++ = view->stride[d];
  }
  return out;
}

static int64_t encode_node(const glia_node_t *node, int64_t first_scalar) {
  uint64_t ref = (uint64_t)(node->ref + (node->kind == GLIA_NODE_SCALAR ? first_scalar : 0));
  return (int64_t)(node->kind | (uint64_t)node->dtype << 4 | (uint64_t)node->function << 8 |
                   (uint64_t)node->arg[0] << 15 | (uint64_t)node->arg[1] << 22 |
                   (uint64_t)node->arg[2] << 29 | ref << 36);
}

static int64_t *encode_instruction(int64_t *out, const glia_instruction_t *instruction,
                                   const glia_renaming_t *renaming) {
  *out++ = pair((uint32_t)instruction->opcode | (uint32_t)instruction->attribute_count << 8 |
                    (uint32_t)instruction->node_count << 16,
                instruction->origin);
  *out++ = pair((uint32_t)instruction->output_count, instruction->view_count);
  for (int k = 0; k < instruction->view_count; k++) {
    out = encode_view(out, &instruction->views[k], renaming->buffers);
  }
  for (int a = 0; a < instruction->attribute_count; a++) {
    int64_t shift = instruction->opcode == GLIA_OP_HOST_CALL ? renaming->first_host_call : 0;
    *out++ = (int64_t)((uint64_t)instruction->attributes[a].integer + (uint64_t)shift);
  }
  for (int n = 0; n < instruction->node_count; n++) {
    *out++ = encode_node(&instruction->nodes[n], renaming->first_scalar);
  }
  return out;
}

bool glia_encode_instructions(glia_words_t *words, const glia_graph_t *graph,
                              const glia_renaming_t *renaming) {
  int64_t start = words->count;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    if (!GLIA_RESERVE(*words, 2 + (int64_t)instruction->view_count * MAX_VIEW_WORDS +
                                  instruction->attribute_count + instruction->node_count)) {
      words->count = start;
      return false;
    }
    words->count =
        encode_instruction(words->items + words->count, instruction, renaming) - words->items;
  }
  return true;
}

bool glia_encode_ending(glia_words_t *words, int64_t instruction_count,
                        const glia_buffer_info_t *buffers, int64_t buffer_count,
                        int64_t scalar_count) {
  if (!GLIA_RESERVE(*words, buffer_count + ENDING_WORDS)) return false;
  for (int64_t b = 0; b < buffer_count; b++) {
    words->items[words->count++] = buffers[b].bytes << 2 | buffers[b].flags;
  }
  words->items[words->count++] = instruction_count;
  words->items[words->count++] = buffer_count;
  words->items[words->count++] = scalar_count;
  return true;
}

bool glia_encode_graph(glia_words_t *words, const glia_graph_t *graph) {
  int64_t start = words->count;
  if (glia_encode_instructions(words, graph, &(glia_renaming_t){0}) &&
      glia_encode_ending(words, graph->instructions.count, graph->buffers.items,
                         graph->buffers.count, graph->scalars.count)) {
    return true;
  }
  words->count = start;
  return false;
}

// Reading past the end gives zeros and sets `broken`.
typedef struct reader {
  const int64_t *words;
  int64_t left;
  bool broken;
} reader_t;

static uint64_t next(reader_t *reader) {
  if (reader->left == 0) {
    reader->broken = true;
    return 0;
  }
  reader->left--;
  return (uint64_t)*reader->words++;
}

static void decode_view(reader_t *reader, glia_view_t *view) {
  uint64_t head = next(reader);
  view->dtype = (uint8_t)head;
  view->ndim = (uint8_t)(head >> 8);
  view->buffer = (int32_t)(head >> 32);
  view->offset = (int64_t)next(reader);
  reader->broken |= view->ndim > GLIA_MAX_DIMS;
  for (int d = 0; d < view->ndim && !reader->broken; d++) {
    view->shape[d] = (int64_t)next(reader);
    view->stride[d] = (int64_t)next(reader);
  }
}

static glia_node_t decode_node(uint64_t bits) {
  return (glia_node_t){.kind = bits & 15,
                       .dtype = bits >> 4 & 15,
                       .function = bits >> 8 & 127,
                       .arg = {bits >> 15 & 127, bits >> 22 & 127, bits >> 29 & 127},
                       .ref = (int32_t)(bits >> 36)};
}

// False for lack of memory.
static bool decode_instruction(reader_t *reader, glia_graph_t *graph) {
  uint64_t head = next(reader), counts = next(reader);
  glia_instruction_t instruction = {.opcode = (glia_opcode_t)(head & 255),
                                    .attribute_count = (int)(head >> 8 & 255),
                                    .node_count = (int)(head >> 16 & 255),
                                    .origin = (int32_t)(head >> 32),
                                    .output_count = (int32_t)counts,
                                    .view_count = (int32_t)(counts >> 32)};
  reader->broken |= instruction.view_count < 0 || instruction.view_count > reader->left / 2;
  if (reader->broken) return true;
  instruction.views = GLIA_ARENA_NEW(&graph->arena, glia_view_t, instruction.view_count);
  instruction.attributes =
      GLIA_ARENA_NEW(&graph->arena, glia_number_t, instruction.attribute_count);
  instruction.nodes = GLIA_ARENA_NEW(&graph->arena, glia_node_t, instruction.node_count);
  if (!instruction.views || !instruction.attributes || !instruction.nodes) return false;
  for (int k = 0; k < instruction.view_count; k++) decode_view(reader, &instruction.views[k]);
  for (int a = 0; a < instruction.attribute_count; a++) {
    instruction.attributes[a].integer = (int64_t)next(reader);
  }
  for (int n = 0; n < instruction.node_count; n++) instruction.nodes[n] = decode_node(next(reader));
  return GLIA_PUSH(graph->instructions, instruction);
}

glia_status_t glia_decode_graph(const int64_t *words, int64_t count, glia_graph_t *graph) {
  if (count < ENDING_WORDS) return glia_fail(GLIA_INVALID, "the graph is cut short");
  count -= ENDING_WORDS;
  int64_t instruction_count = words[count], buffer_count = words[count + 1];
  int64_t scalar_count = words[count + 2];
  if (buffer_count < 0 || buffer_count > count || scalar_count < 0 ||
      scalar_count > GLIA_MAX_SCALARS) {
    return glia_fail(GLIA_INVALID, "the graph's counts are impossible");
  }
  reader_t reader = {.words = words, .left = count - buffer_count};
  while (reader.left > 0 && !reader.broken) {
    if (!decode_instruction(&reader, graph)) return GLIA_OUT_OF_MEMORY;
  }
  if (reader.broken || graph->instructions.count != instruction_count) {
    return glia_fail(GLIA_INVALID, "the graph's instructions are malformed");
  }
  for (int64_t b = count - buffer_count; b < count; b++) {
    glia_graph_add_buffer(graph, words[b] >> 2, (int)(words[b] & 3));
  }
  for (int64_t s = 0; s < scalar_count; s++) glia_graph_add_scalar(graph, (glia_scalar_t){0});
  return graph->out_of_memory ? GLIA_OUT_OF_MEMORY : GLIA_OK;
}

bool glia_encode_scalars(glia_words_t *words, const glia_scalar_t *scalars, int64_t count) {
  if (!GLIA_RESERVE(*words, GLIA_SCALAR_WORDS * count)) return false;
  for (int64_t s = 0; s < count; s++) {
    words->items[words->count++] = scalars[s].value.integer;
    words->items[words->count++] = scalars[s].role;
  }
  return true;
}

glia_status_t glia_decode_scalars(const int64_t *words, int64_t count, glia_scalar_t *scalars) {
  for (int64_t s = 0; s < count; s++, words += GLIA_SCALAR_WORDS) {
    if ((uint64_t)words[1] >= GLIA_SCALAR_ROLE_COUNT) {
      return glia_fail(GLIA_INVALID, "a scalar is malformed");
    }
    scalars[s] = (glia_scalar_t){{.integer = words[0]}, (glia_scalar_role_t)words[1]};
  }
  return GLIA_OK;
}
