// Leaves a 16-bit product in float32 when all that happens to it is the addition of a float32
// tensor, as in LoRA's frozen product plus its adapter.
//
// Were the product rounded first, an addend below half of its last place would be lost without
// trace when the sum is rounded in turn. That is most of what a young adapter contributes. The pass
// runs before `casts`, so the rounding that it drops is never one that the user wrote.
//
// A wide product takes twice the memory. One at a time may do so whatever the footprint says, so
// that a layer's values do not depend on the work that is queued around it.
#include "compiler/pass.h"

static bool only_adds(const glia_instruction_t *map) {
  bool adds = false;
  for (int n = 0; n < map->node_count; n++) {
    const glia_node_t *node = &map->nodes[n];
    bool sums = node->function == GLIA_FN_ADD || node->function == GLIA_FN_FMA;
    if (node->kind == GLIA_NODE_APPLY ? !sums : node->kind == GLIA_NODE_REDUCE) return false;
    if (node->kind != GLIA_NODE_LOAD && node->dtype != GLIA_F32) return false;
    adds |= node->kind == GLIA_NODE_APPLY;
  }
  return adds && map->output_count == 1 && map->view_count == 3;
}

// `latest` is where the latest product that did not ask the footprint ends.
static void widen_operand(glia_pass_t *pass, int64_t position, int k, int64_t *latest) {
  glia_instruction_t *map = glia_pass_instruction(pass, position);
  glia_view_t *view = &map->views[k];
  int64_t from = glia_pass_writer(pass, view, GLIA_OP_MATMUL);
  if (from < 0 || (view->dtype != GLIA_BF16 && view->dtype != GLIA_F16) ||
      !glia_pass_is_value(pass, view->buffer) || pass->usage[view->buffer].reads != 1) {
    return;
  }
  glia_instruction_t *matmul = glia_pass_instruction(pass, from);
  if (matmul->node_count > 0 || matmul->views[0].dtype != view->dtype) return;
  int64_t *bytes = &pass->graph->buffers.items[view->buffer].bytes;
  if (from > *latest) {
    *latest = position;
  } else {
    glia_footprint_resize(pass, view->buffer, 2 * *bytes);
    if (!glia_footprint_fits(pass)) return;
  }
  *bytes *= 2;
  matmul->views[0].dtype = view->dtype = GLIA_F32;
  for (int n = 0; n < map->node_count; n++) {
    glia_node_t *node = &map->nodes[n];
    if (node->kind == GLIA_NODE_LOAD && node->ref == k) node->dtype = GLIA_F32;
  }
}

void glia_pass_widen(glia_pass_t *pass) {
  int64_t latest = -1;
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    glia_instruction_t *map = glia_pass_instruction(pass, i);
    if (map->opcode == GLIA_OP_MAP && only_adds(map)) {
      if (map->views[2].dtype == GLIA_F32) widen_operand(pass, i, 1, &latest);
      if (map->views[1].dtype == GLIA_F32) widen_operand(pass, i, 2, &latest);
    }
    glia_pass_visit(pass, i);
  }
}
