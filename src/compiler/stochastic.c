// Each 16-bit result is computed as a float32 temporary, which a new MAP then rounds. Fusion takes
// the temporary away again.
#include "compiler/stochastic.h"

#include "compiler/pass.h"

// Keeps these draws apart from those of a generator with the same seed.
#define STREAM 0x726f756e64696e67

static bool is_narrow(glia_dtype_t dtype) {
  return dtype == GLIA_BF16 || dtype == GLIA_F16;
}

// Makes a MAP write output `k` unrounded. False if there is nothing to round.
static bool unround_map(glia_instruction_t *map, int k) {
  glia_node_t *write = map->nodes;
  while (!glia_node_writes(write) || write->ref != k) write++;
  int value = write->arg[0];
  if (map->nodes[value].kind == GLIA_NODE_CAST && map->nodes[value].dtype == write->dtype) {
    value = map->nodes[value].arg[0];
  }
  glia_dtype_t dtype = map->nodes[value].dtype;
  bool is_exact = dtype == write->dtype && write->kind == GLIA_NODE_STORE;
  if (glia_input_count(map) == 0 || glia_dtype_lane(dtype) != GLIA_F32 || is_exact) return false;
  write->arg[0] = (uint8_t)value;
  write->dtype = GLIA_F32;
  return true;
}

static void append_rounding(glia_graph_t *graph, const glia_view_t *to, const glia_view_t *from,
                            int64_t seed, int origin) {
  glia_view_t views[] = {*to, *from,
                         glia_view_contiguous(GLIA_POSITIONS, GLIA_I64, to->ndim, to->shape)};
  int32_t key = glia_graph_add_scalar(graph, (glia_scalar_t){.value.integer = seed ^ STREAM});
  int32_t nonce = glia_graph_add_scalar(graph, (glia_scalar_t){.role = GLIA_SCALAR_NONCE});
  uint8_t function = to->dtype == GLIA_BF16 ? GLIA_FN_DITHER_BF16 : GLIA_FN_DITHER_F16;
  glia_node_t nodes[] = {
      {.kind = GLIA_NODE_LOAD, .dtype = GLIA_F32, .ref = 1},
      {.kind = GLIA_NODE_LOAD, .dtype = GLIA_I64, .ref = 2},
      {.kind = GLIA_NODE_SCALAR, .dtype = GLIA_I64, .ref = key},
      {.kind = GLIA_NODE_SCALAR, .dtype = GLIA_I64, .ref = nonce},
      {.kind = GLIA_NODE_APPLY, .dtype = GLIA_F32, .function = GLIA_FN_UNIFORM, .arg = {1, 2, 3}},
      {.kind = GLIA_NODE_APPLY, .dtype = GLIA_F32, .function = function, .arg = {0, 4}},
      {.kind = GLIA_NODE_STORE, .dtype = to->dtype, .arg = {5}},
  };
  glia_graph_append(graph, &(glia_instruction_t){.opcode = GLIA_OP_MAP,
                                                 .output_count = 1,
                                                 .view_count = GLIA_COUNT(views),
                                                 .node_count = GLIA_COUNT(nodes),
                                                 .origin = origin,
                                                 .views = views,
                                                 .nodes = nodes});
}

// `instruction` is the graph's last, and shares its arrays with it.
static void round_output(glia_graph_t *graph, glia_instruction_t *instruction, int k,
                         int64_t seed) {
  glia_view_t *output = &instruction->views[k], narrow = *output;
  if (narrow.buffer < 0 || !is_narrow(narrow.dtype) ||
      !(instruction->opcode == GLIA_OP_MAP ? unround_map(instruction, k)
                                           : glia_operand_takes_any_float(instruction, k))) {
    return;
  }
  for (int d = 0; d < narrow.ndim; d++) {
    if (narrow.stride[d] == 0) narrow.shape[d] = 1;  // reduced away
  }
  int32_t buffer =
      glia_graph_add_buffer(graph, glia_view_count(&narrow) * (int64_t)sizeof(float), 0);
  glia_view_t wide = glia_view_contiguous(buffer, GLIA_F32, narrow.ndim, narrow.shape),
              written = wide;
  glia_view_broadcast(&written, output->ndim, output->shape);
  *output = written;
  append_rounding(graph, &narrow, &wide, seed, instruction->origin);
}

void glia_round_stochastically(glia_graph_t *graph, int64_t seed) {
  int64_t count = graph->instructions.count;
  glia_instruction_t *old =
      glia_arena_copy(&graph->arena, graph->instructions.items, (size_t)count * sizeof *old);
  graph->out_of_memory |= !old;
  graph->instructions.count = 0;
  for (int64_t i = 0; old && i < count && !graph->out_of_memory; i++) {
    graph->out_of_memory |= !GLIA_PUSH(graph->instructions, old[i]);
    for (int k = 0; k < old[i].output_count; k++) round_output(graph, &old[i], k, seed);
  }
}
