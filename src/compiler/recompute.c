// Recomputes cheap values instead of keeping them. Autograd saves every step of an activation that
// was written out in plain operators; where those all follow from one tensor that is kept anyway,
// the backward MAP works them out again, and the forward MAP's stores become dead.
#include "compiler/link.h"
#include "compiler/pass.h"
#include "compiler/space.h"

// Marks what the linked store's value is made from. False if recomputing it at `position` would be
// wrong, dear, or need more memory than it saves.
static bool find_recipe(const glia_pass_t *pass, const glia_link_t *link, int64_t from,
                        int64_t position, bool needed[GLIA_MAX_NODES]) {
  const glia_instruction_t *producer = &link->producer.instruction;
  const glia_node_t *store = &producer->nodes[link->store];
  int revived = 0;  // bytes per position, of inputs that would have been freed by now
  needed[store->arg[0]] = true;
  for (int n = store->arg[0]; n >= 0; n--) {
    const glia_node_t *node = &producer->nodes[n];
    if (!needed[n]) continue;
    for (int a = 0; a < glia_node_arity(node); a++) needed[node->arg[a]] = true;
    if (node->kind == GLIA_NODE_APPLY &&
        (node->function == GLIA_FN_UNIFORM || node->function == GLIA_FN_RANDOM_BITS)) {
      return false;
    }
    const glia_view_t *view = node->kind == GLIA_NODE_LOAD ? &producer->views[node->ref] : NULL;
    if (!view || view->buffer < 0) continue;
    const glia_usage_t *usage = &pass->usage[view->buffer];
    if (usage->latest_write >= from) return false;
    if (usage->last_use < position && !pass->graph->buffers.items[view->buffer].flags &&
        !glia_view_may_overlap_itself(view)) {
      revived += (int)glia_dtype_size(view->dtype);
    }
  }
  return revived < glia_dtype_size(store->dtype);
}

static bool recompute_input(glia_pass_t *pass, int64_t position, int input) {
  const glia_instruction_t *reader = glia_pass_instruction(pass, position);
  int64_t from = glia_pass_writer(pass, &reader->views[input], GLIA_OP_MAP);
  glia_link_t link;
  bool needed[GLIA_MAX_NODES] = {false};
  if (from < 0 || !glia_link_find(&link, glia_pass_instruction(pass, from), reader, input) ||
      !find_recipe(pass, &link, from, position, needed)) {
    return false;
  }
  const glia_instruction_t *producer = &link.producer.instruction;
  const glia_instruction_t *consumer = &link.consumer.instruction;
  if (!glia_link_writes_agree(consumer, producer)) return false;

  glia_group_t group;
  int recipe[GLIA_MAX_NODES] = {0}, values[GLIA_MAX_NODES] = {0};
  glia_group_clear(&group);
  for (int n = 0; n < link.store; n++) {
    if (needed[n]) recipe[n] = glia_group_import(&group, producer, n, recipe);
  }
  for (int n = 0; n < consumer->node_count; n++) {
    const glia_node_t *node = &consumer->nodes[n];
    values[n] =
        node->kind == GLIA_NODE_LOAD && node->ref == input
            ? glia_group_round_trip(&group, recipe[producer->nodes[link.store].arg[0]], node->dtype)
            : glia_group_import(&group, consumer, n, values);
  }
  glia_draft_t map;
  if (!glia_group_finish(&group, reader->origin, &map) ||
      !glia_footprint_fits_merged(pass, position, position, &map.instruction, position)) {
    return false;
  }
  glia_space_settle(&map.instruction);
  glia_pass_replace(pass, position, &map.instruction);
  return !pass->graph->out_of_memory;
}

// Marks the buffers that stay in memory whatever this pass does: those that something reads
// otherwise than position for position.
static void find_kept(const glia_pass_t *pass, bool *kept) {
  for (int32_t b = 0; b < pass->graph->buffers.count; b++) kept[b] = !glia_pass_is_value(pass, b);
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    for (int k = instruction->output_count; k < instruction->view_count; k++) {
      const glia_view_t *view = &instruction->views[k];
      if (view->buffer < 0) continue;
      kept[view->buffer] |= instruction->opcode != GLIA_OP_MAP ||
                            glia_view_count(view) * glia_dtype_size(view->dtype) !=
                                pass->graph->buffers.items[view->buffer].bytes;
    }
  }
}

void glia_pass_recompute(glia_pass_t *pass) {
  bool *kept = glia_pass_alloc(pass, pass->graph->buffers.count, sizeof *kept);
  if (!kept) return;
  find_kept(pass, kept);
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    const glia_instruction_t *map = glia_pass_instruction(pass, i);
    // A recipe may name further values with recipes. The budget keeps the time linear.
    int budget = map->opcode == GLIA_OP_MAP ? GLIA_MAX_MAP_VIEWS : 0;
    for (int k = map->output_count; k < map->view_count && budget > 0; k++) {
      if (map->views[k].buffer >= 0 && !kept[map->views[k].buffer] && recompute_input(pass, i, k)) {
        k = map->output_count - 1;
        budget--;
      }
    }
    glia_pass_visit(pass, i);
  }
}
