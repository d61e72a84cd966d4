// Lets a MAP write a temporary over one that it is the last to read. The CPU then writes to lines
// that it has just read, where it would have fetched others only to replace them.
#include "compiler/pass.h"

static bool is_temporary(const glia_pass_t *pass, int32_t buffer) {
  return buffer >= 0 && pass->graph->buffers.items[buffer].flags == 0;
}

// Whether the MAP touches the buffer of input `k` only as it writes `output`, position for
// position.
static bool can_overwrite(const glia_pass_t *pass, int64_t position, int k, glia_view_t output) {
  const glia_instruction_t *map = glia_pass_instruction(pass, position);
  int32_t buffer = map->views[k].buffer;
  if (!is_temporary(pass, buffer) || pass->usage[buffer].last_use != position ||
      pass->graph->buffers.items[buffer].bytes != pass->graph->buffers.items[output.buffer].bytes) {
    return false;
  }
  output.buffer = buffer;
  for (int j = 0; j < map->view_count; j++) {
    const glia_view_t *view = &map->views[j];
    if (view->buffer == buffer && (j < map->output_count || !glia_view_equal(view, &output)))
      return false;
  }
  return true;
}

// The buffer that output `k` can take over, or -1.
static int32_t find_spent_input(const glia_pass_t *pass, int64_t position, int k) {
  const glia_instruction_t *map = glia_pass_instruction(pass, position);
  const glia_view_t *output = &map->views[k];
  const glia_node_t *reduction = glia_find_reduction(map);
  if (!is_temporary(pass, output->buffer) || pass->usage[output->buffer].first_use != position ||
      (reduction && reduction->ref == k) || !glia_writes_whole_buffer(pass->graph, map, k)) {
    return -1;
  }
  for (int j = map->output_count; j < map->view_count; j++) {
    if (can_overwrite(pass, position, j, *output)) return map->views[j].buffer;
  }
  return -1;
}

void glia_pass_overwrite(glia_pass_t *pass) {
  int32_t *names = glia_pass_alloc(pass, pass->graph->buffers.count, sizeof *names);
  if (!names) return;
  for (int32_t b = 0; b < pass->graph->buffers.count; b++) names[b] = b;
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t *buffer = &instruction->views[k].buffer;
      if (*buffer >= 0) *buffer = names[*buffer];
    }
    for (int k = 0; k < instruction->output_count && instruction->opcode == GLIA_OP_MAP; k++) {
      int32_t spent = find_spent_input(pass, i, k), *buffer = &instruction->views[k].buffer;
      if (spent < 0) continue;
      pass->usage[spent].last_use = pass->usage[*buffer].last_use;
      *buffer = names[*buffer] = spent;
    }
  }
}
