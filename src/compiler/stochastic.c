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

// A MAP that rounds `from` to the type `held`, and stores it in `to`.
typedef struct rounding {
  glia_view_t to, from;
  glia_dtype_t held;
  bool stochastic;
  int64_t seed;
  int origin;
} rounding_t;

static uint8_t add_node(glia_instruction_t *map, glia_node_t node) {
  map->nodes[map->node_count] = node;
  return (uint8_t)map->node_count++;
}

static uint8_t add_cast(glia_instruction_t *map, uint8_t value, glia_dtype_t dtype) {
  if (map->nodes[value].dtype == dtype) return value;
  return add_node(map, (glia_node_t){.kind = GLIA_NODE_CAST, .dtype = dtype, .arg = {value}});
}

static uint8_t add_dither(glia_graph_t *graph, glia_instruction_t *map, uint8_t value,
                          const rounding_t *rounding) {
  const glia_scalar_t scalars[] = {{.value.integer = rounding->seed ^ STREAM},
                                   {.role = GLIA_SCALAR_NONCE}};
  glia_node_t uniform = {.kind = GLIA_NODE_APPLY, .dtype = GLIA_F32, .function = GLIA_FN_UNIFORM};
  uniform.arg[0] = add_node(
      map, (glia_node_t){.kind = GLIA_NODE_LOAD, .dtype = GLIA_I64, .ref = map->view_count++});
  for (int s = 0; s < GLIA_COUNT(scalars); s++) {
    int32_t scalar = glia_graph_add_scalar(graph, scalars[s]);
    uniform.arg[1 + s] =
        add_node(map, (glia_node_t){.kind = GLIA_NODE_SCALAR, .dtype = GLIA_I64, .ref = scalar});
  }
  uint8_t draw = add_node(map, uniform);
  uint8_t function = rounding->held == GLIA_BF16 ? GLIA_FN_DITHER_BF16 : GLIA_FN_DITHER_F16;
  return add_node(
      map,
      (glia_node_t){
          .kind = GLIA_NODE_APPLY, .dtype = GLIA_F32, .function = function, .arg = {value, draw}});
}

static void append_rounding(glia_graph_t *graph, const rounding_t *rounding) {
  const glia_view_t *to = &rounding->to;
  glia_view_t views[] = {*to, rounding->from,
                         glia_view_contiguous(GLIA_POSITIONS, GLIA_I64, to->ndim, to->shape)};
  glia_node_t nodes[12];
  glia_instruction_t map = {.opcode = GLIA_OP_MAP,
                            .output_count = 1,
                            .view_count = 2,
                            .origin = rounding->origin,
                            .views = views,
                            .nodes = nodes};
  uint8_t value = add_node(
      &map, (glia_node_t){.kind = GLIA_NODE_LOAD, .dtype = rounding->from.dtype, .ref = 1});
  value = add_cast(&map, value, GLIA_F32);
  if (rounding->stochastic) value = add_dither(graph, &map, value, rounding);
  if (rounding->held != to->dtype) value = add_cast(&map, value, rounding->held);
  if (to->dtype == GLIA_F64) value = add_cast(&map, value, GLIA_F64);
  add_node(&map, (glia_node_t){.kind = GLIA_NODE_STORE, .dtype = to->dtype, .arg = {value}});
  glia_graph_append(graph, &map);
}

// `instruction` is the graph's last, and shares its arrays with it.
static void round_output(glia_graph_t *graph, glia_instruction_t *instruction, int k,
                         int64_t seed) {
  glia_view_t *output = &instruction->views[k], narrow = glia_view_distinct(*output);
  if (narrow.buffer < 0 || !is_narrow(narrow.dtype) ||
      !(instruction->opcode == GLIA_OP_MAP ? unround_map(instruction, k)
                                           : glia_operand_takes_any_float(instruction, k))) {
    return;
  }
  int32_t buffer =
      glia_graph_add_buffer(graph, glia_view_count(&narrow) * (int64_t)sizeof(float), 0);
  glia_view_t wide = glia_view_contiguous(buffer, GLIA_F32, narrow.ndim, narrow.shape),
              written = wide;
  glia_view_broadcast(&written, output->ndim, output->shape);
  *output = written;
  append_rounding(graph,
                  &(rounding_t){narrow, wide, narrow.dtype, true, seed, instruction->origin});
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

glia_dtype_t glia_precision_dtype(glia_precision_t precision, glia_dtype_t dtype) {
  if (precision == GLIA_PRECISION_FULL || (dtype != GLIA_F32 && dtype != GLIA_F64)) return dtype;
  return dtype == GLIA_F64 && precision == GLIA_PRECISION_DOWNCAST ? GLIA_F32 : GLIA_BF16;
}

static bool is_statistic(const glia_instruction_t *instruction, int k) {
  return k > 0 && (instruction->opcode == GLIA_OP_NORM || instruction->opcode == GLIA_OP_ATTENTION);
}

void glia_round_to_precision(glia_graph_t *graph, glia_precision_t precision, bool stochastic,
                             int64_t seed) {
  for (int64_t i = 0, count = graph->instructions.count; i < count && !graph->out_of_memory; i++) {
    glia_instruction_t instruction = graph->instructions.items[i];
    for (int k = 0; k < instruction.output_count; k++) {
      glia_view_t view = glia_view_distinct(instruction.views[k]);
      if (view.buffer < 0 || !graph->buffers.items[view.buffer].flags) continue;
      glia_dtype_t held = glia_precision_dtype(precision, view.dtype);
      if (held == view.dtype || is_statistic(&instruction, k)) continue;
      bool dithers = stochastic && held == GLIA_BF16 && glia_input_count(&instruction) > 0;
      append_rounding(graph, &(rounding_t){view, view, held, dithers, seed, instruction.origin});
    }
  }
}
