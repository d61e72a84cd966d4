// Moves a MAP that reads a matrix product into that product's epilogue, where it runs on each block
// while the block is still in cache. If nothing else needs the product, it is computed in the
// memory of one of the MAP's outputs and gets none of its own.
#include "compiler/group.h"
#include "compiler/pass.h"
#include "compiler/space.h"

// Gives the MAP the product's shape. False unless its view `input` is then the product.
static bool align(glia_instruction_t *map, int input, const glia_view_t *product) {
  if (glia_view_count(&map->views[input]) != glia_view_count(product)) return false;
  glia_space_follow(map, input);
  return glia_space_reshape(map, product->ndim, product->shape) &&
         glia_view_equal(&map->views[input], product);
}

// Blocks finish in no fixed order, while the matmul still reads its operands.
static bool can_run_by_blocks(const glia_instruction_t *map, const glia_instruction_t *matmul) {
  for (int k = 0; k < map->view_count; k++) {
    const glia_view_t *view = &map->views[k];
    if (view->buffer >= 0 && view->shape[2] > 1 && view->stride[2] > 1) return false;  // slow
    if (glia_view_equal(view, &matmul->views[0])) continue;
    for (int j = 0; j < (k < map->output_count ? matmul->view_count : 1); j++) {
      if (glia_view_may_overlap(view, &matmul->views[j])) return false;
    }
  }
  return true;
}

// The output of the MAP in which the product may be computed, or -1. It must be untouched so far,
// since the product is left there if the epilogue is skipped after a failure.
static int find_host(const glia_pass_t *pass, const glia_instruction_t *map, int input) {
  const glia_view_t *product = &map->views[input];
  for (int k = 0; k < map->output_count; k++) {
    if (glia_view_equal(&map->views[k], product)) return k;
  }
  if (!glia_pass_is_value(pass, product->buffer) || pass->usage[product->buffer].reads != 1) {
    return -1;
  }
  for (int k = 0; k < map->output_count; k++) {
    const glia_view_t *view = &map->views[k];
    bool also_read = false;
    for (int j = map->output_count; j < map->view_count; j++) {
      also_read |= map->views[j].buffer == view->buffer;
    }
    if (view->dtype == product->dtype && !also_read && pass->usage[view->buffer].latest_use < 0 &&
        !(pass->graph->buffers.items[view->buffer].flags & GLIA_BUFFER_INPUT)) {
      return k;
    }
  }
  return -1;
}

static bool combine(const glia_instruction_t *matmul, const glia_instruction_t *map, int input,
                    int host, glia_draft_t *fused) {
  if (map->view_count + GLIA_MATMUL_INPUTS > GLIA_MAX_MAP_VIEWS) return false;
  glia_instruction_t *instruction = &fused->instruction;
  glia_draft_copy(fused, map);
  instruction->opcode = GLIA_OP_MATMUL;
  instruction->origin = matmul->origin;
  instruction->attribute_count = matmul->attribute_count;
  instruction->attributes = matmul->attributes;
  int refs[GLIA_MAX_MAP_VIEWS] = {0}, count = 0;
  fused->views[count++] = host < 0 ? matmul->views[0] : map->views[host];
  for (int k = 0; k < map->view_count; k++) {
    if (k == map->output_count) {
      instruction->output_count = count;
      for (int j = 0; j < GLIA_MATMUL_INPUTS; j++) fused->views[count++] = glia_inputs(matmul)[j];
    }
    if (k == host || glia_view_equal(&map->views[k], &map->views[input])) continue;
    refs[k] = count;
    fused->views[count++] = map->views[k];
  }
  instruction->view_count = count;
  for (int n = 0; n < map->node_count; n++) {
    glia_node_t *node = &fused->nodes[n];
    if (node->kind == GLIA_NODE_LOAD || node->kind == GLIA_NODE_STORE) node->ref = refs[node->ref];
  }
  return true;
}

// Returns where the MAP at `position` ends up.
static int64_t fuse_into_product(glia_pass_t *pass, int64_t position, int64_t latest_heavy) {
  const glia_instruction_t *reader = glia_pass_instruction(pass, position);
  for (int k = reader->output_count; k < reader->view_count; k++) {
    int64_t from = glia_pass_writer(pass, &reader->views[k], GLIA_OP_MATMUL);
    if (from < 0) continue;
    const glia_instruction_t *matmul = glia_pass_instruction(pass, from);
    bool rises = glia_pass_can_move(pass, reader, from);
    if (matmul->node_count > 0 || glia_is_host_product(matmul) ||
        !(rises || glia_pass_can_move(pass, matmul, from)))
      continue;
    glia_draft_t map, fused;
    glia_draft_copy(&map, reader);
    if (!align(&map.instruction, k, &matmul->views[0]) ||
        !can_run_by_blocks(&map.instruction, matmul)) {
      continue;
    }
    // Past other heavy work it moves only if that keeps nothing in memory for longer.
    int host = find_host(pass, &map.instruction, k);
    bool is_free = rises && host >= 0 && reader->output_count == 1;
    int64_t target = rises ? from : position;
    if ((from != latest_heavy && !is_free) || !combine(matmul, &map.instruction, k, host, &fused) ||
        !glia_footprint_fits_merged(pass, from, position, &fused.instruction, target)) {
      continue;
    }
    glia_pass_remove(pass, from + position - target);
    glia_pass_replace(pass, target, &fused.instruction);
    return target;
  }
  return position;
}

void glia_pass_detach_epilogue(glia_pass_t *pass, int64_t position) {
  const glia_instruction_t *matmul = glia_pass_instruction(pass, position);
  glia_group_t group;
  glia_draft_t map;
  glia_group_open(&group, matmul);
  // It fits, since it gains one view of the product at most and loses those of the factors.
  (void)glia_group_finish(&group, matmul->origin, &map);
  glia_pass_replace(pass, position, &map.instruction);
}

void glia_pass_fuse_epilogues(glia_pass_t *pass) {
  int64_t latest_heavy = -1;
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    int64_t position = i;
    if (instruction->opcode == GLIA_OP_MAP && !glia_find_reduction(instruction)) {
      position = fuse_into_product(pass, i, latest_heavy);
    }
    if (glia_pass_instruction(pass, position)->opcode != GLIA_OP_MAP) {
      latest_heavy = glia_max(latest_heavy, position);
    }
    glia_pass_visit(pass, position);
  }
}
