// Kernels widen 16-bit floats as they load and round as they store, so a copy that only changes the
// type is folded into the kernel beside it. The values are the same; a bfloat16 model's logits and
// their gradient just never exist in float32.
#include "compiler/pass.h"

// Whether a MAP copies all of one buffer to all of another, element i to element i.
static bool is_conversion(const glia_graph_t *graph, const glia_instruction_t *map) {
  if (map->opcode != GLIA_OP_MAP || map->output_count != 1 || map->view_count != 2) return false;
  const glia_view_t *to = &map->views[0], *from = &map->views[1];
  for (int n = 0; n < map->node_count; n++) {
    const glia_node_t *node = &map->nodes[n];
    if (node->kind != GLIA_NODE_LOAD && node->kind != GLIA_NODE_STORE &&
        (node->kind != GLIA_NODE_CAST || node->dtype != to->dtype)) {
      return false;
    }
  }
  glia_view_t twin = *to;
  twin.buffer = from->buffer;
  twin.dtype = from->dtype;
  return from->buffer >= 0 && from->buffer != to->buffer && glia_view_equal(&twin, from) &&
         glia_dtype_lane(to->dtype) == GLIA_F32 && glia_dtype_lane(from->dtype) == GLIA_F32 &&
         glia_writes_whole_buffer(graph, map, 0) &&
         glia_view_end(from) == graph->buffers.items[from->buffer].bytes;
}

static bool touches(const glia_instruction_t *instruction, int count, int32_t buffer) {
  for (int k = 0; k < count; k++) {
    if (instruction->views[k].buffer == buffer) return true;
  }
  return false;
}

// Points operand `k` at the same elements of the conversion's other buffer.
static void redirect(glia_pass_t *pass, glia_instruction_t *kernel, int k,
                     const glia_view_t *other) {
  glia_pass_count(pass, kernel, -1);
  kernel->views[k].buffer = other->buffer;
  kernel->views[k].dtype = other->dtype;
  glia_pass_count(pass, kernel, 1);
}

// Some CPUs take subnormal numbers for zero in a product of two bfloat16 matrices (kernels/gemm.h),
// so one in float32 must not become that.
static bool would_multiply_pairs(const glia_instruction_t *kernel, int k, glia_dtype_t narrow) {
  if (kernel->opcode != GLIA_OP_MATMUL && kernel->opcode != GLIA_OP_GROUPED_MATMUL) return false;
  int input = k - kernel->output_count;
  int other = input == GLIA_MATMUL_A ? GLIA_MATMUL_B : GLIA_MATMUL_A;
  return input <= GLIA_MATMUL_B && narrow == GLIA_BF16 &&
         glia_inputs(kernel)[other].dtype == narrow;
}

static void fold_widening(glia_pass_t *pass, int64_t position, int k) {
  glia_instruction_t *kernel = glia_pass_instruction(pass, position);
  const glia_view_t *wide = &kernel->views[k];
  int64_t from = glia_pass_writer(pass, wide, GLIA_OP_MAP);
  if (from < 0 || wide->dtype != GLIA_F32 || !glia_operand_takes_any_float(kernel, k)) return;
  const glia_instruction_t *map = glia_pass_instruction(pass, from);
  int32_t buffer = wide->buffer;
  if (!is_conversion(pass->graph, map) || map->views[0].dtype != GLIA_F32 ||
      !glia_pass_inputs_unchanged(pass, map, from) ||
      would_multiply_pairs(kernel, k, map->views[1].dtype) ||
      touches(kernel, kernel->output_count, map->views[1].buffer)) {
    return;
  }
  bool is_last_reader = glia_pass_is_value(pass, buffer) && pass->usage[buffer].reads == 1;
  glia_footprint_keep_inputs(pass, map, position);
  if (is_last_reader) glia_footprint_resize(pass, buffer, 0);
  if (!glia_footprint_fits(pass)) return;
  redirect(pass, kernel, k, &map->views[1]);
  if (is_last_reader) glia_pass_remove(pass, from);
}

// Returns where the conversion at `position` ends up.
static int64_t fold_narrowing(glia_pass_t *pass, int64_t position) {
  const glia_instruction_t *map = glia_pass_instruction(pass, position);
  const glia_view_t *narrow = &map->views[0], *wide = &map->views[1];
  const glia_usage_t *usage = &pass->usage[wide->buffer];
  int64_t from = usage->latest_write;
  if (wide->dtype != GLIA_F32 || !glia_pass_is_value(pass, wide->buffer) || usage->reads != 1 ||
      from < 0 || pass->usage[narrow->buffer].latest_use >= from) {
    return position;
  }
  glia_instruction_t *kernel = glia_pass_instruction(pass, from);
  for (int k = 0; k < kernel->output_count; k++) {
    if (kernel->views[k].buffer == wide->buffer && kernel->views[k].dtype == GLIA_F32 &&
        glia_operand_takes_any_float(kernel, k) &&
        glia_writes_whole_buffer(pass->graph, kernel, k)) {
      glia_footprint_keep(pass, narrow->buffer, from);
      glia_footprint_resize(pass, wide->buffer, 0);
      if (!glia_footprint_fits(pass)) break;
      redirect(pass, kernel, k, narrow);
      glia_pass_remove(pass, position);
      return from;
    }
  }
  return position;
}

void glia_pass_fold_casts(glia_pass_t *pass) {
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    int64_t position = is_conversion(pass->graph, instruction) ? fold_narrowing(pass, i) : i;
    // Backwards, since of two factors the second is the weights, and usually the larger.
    for (int k = instruction->view_count - 1; k >= instruction->output_count; k--) {
      if (instruction->node_count == 0) fold_widening(pass, i, k);
    }
    glia_pass_visit(pass, position);
  }
}
