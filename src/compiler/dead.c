// Drops dead work. Walking backwards, a buffer is live if something later reads it or it is an
// output; writing all of it makes it dead before that point.
#include "compiler/group.h"
#include "compiler/pass.h"

static void drop_dead_stores(glia_pass_t *pass, int64_t position, const bool *live) {
  const glia_instruction_t *instruction = glia_pass_instruction(pass, position);
  glia_group_t group;
  glia_draft_t map;
  glia_group_open(&group, instruction);
  for (int n = 0; n < group.node_count; n++) {
    const glia_node_t *node = &group.nodes[n];
    if (glia_node_writes(node) && !live[group.views[node->ref].buffer]) {
      glia_group_drop_write(&group, n);
    }
  }
  if (glia_group_finish(&group, instruction->origin, &map)) {
    glia_pass_replace(pass, position, &map.instruction);
  }
}

void glia_pass_drop_dead(glia_pass_t *pass) {
  const glia_graph_t *graph = pass->graph;
  bool *live = glia_pass_alloc(pass, graph->buffers.count, sizeof *live);
  if (!live) return;
  for (int32_t b = 0; b < graph->buffers.count; b++) live[b] = glia_pass_is_output(pass, b);

  for (int64_t i = graph->instructions.count - 1; i >= 0; i--) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    int needed = 0;
    for (int k = 0; k < instruction->output_count; k++) {
      needed += instruction->views[k].buffer >= 0 && live[instruction->views[k].buffer];
    }
    if (!needed && !glia_opcodes[instruction->opcode].has_effect) {
      glia_pass_remove(pass, i);
      continue;
    }
    if (needed < instruction->output_count && instruction->opcode == GLIA_OP_MAP) {
      drop_dead_stores(pass, i, live);
    }
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t buffer = instruction->views[k].buffer;
      if (buffer < 0) continue;
      if (k >= instruction->output_count) {
        live[buffer] = true;
      } else if (glia_writes_whole_buffer(graph, instruction, k)) {
        live[buffer] = pass->can_fail && glia_pass_is_output(pass, buffer);
      }
    }
  }
}
