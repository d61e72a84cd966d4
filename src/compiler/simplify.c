// Tidies each MAP by itself: fewest dimensions, in memory order, and no node or view twice.
#include "compiler/group.h"
#include "compiler/pass.h"
#include "compiler/space.h"

// A store that only narrows what was loaded is a cast that the user wrote. Spelling it out keeps it
// apart from the roundings that fusion brings in.
static void spell_out_casts(glia_group_t *group) {
  int count = group->node_count;
  for (int n = 0; n < count; n++) {
    glia_node_t store = group->nodes[n];
    const glia_node_t *value = &group->nodes[store.arg[0]];
    if (store.kind != GLIA_NODE_STORE || value->kind != GLIA_NODE_LOAD ||
        store.dtype == value->dtype || store.dtype == glia_dtype_lane(store.dtype)) {
      continue;
    }
    glia_node_t cast = {.kind = GLIA_NODE_CAST, .dtype = store.dtype, .arg = {store.arg[0]}};
    store.arg[0] = (uint8_t)glia_group_add(group, cast);
    glia_group_drop_write(group, n);
    glia_group_add(group, store);
  }
}

void glia_pass_simplify(glia_pass_t *pass) {
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    if (instruction->opcode != GLIA_OP_MAP) continue;
    glia_group_t group;
    glia_draft_t map;
    glia_group_open(&group, instruction);
    spell_out_casts(&group);
    if (!glia_group_finish(&group, instruction->origin, &map)) continue;
    glia_space_settle(&map.instruction);
    glia_pass_replace(pass, i, &map.instruction);
  }
}
