// Fuses chains of MAPs, with up to one reduction, so that values pass between them in cache.
//
// Each MAP in turn pulls down the producers of its inputs, where nothing in between forbids it;
// then it may itself rise to join a producer that has to stay. Roundings to narrow types are kept,
// so a fused group computes just what its members would have.
#include "compiler/link.h"
#include "compiler/pass.h"
#include "compiler/space.h"

// The group's STORE to a view, or -1.
static int find_store(const glia_group_t *group, const glia_view_t *view) {
  for (int n = 0; n < group->node_count; n++) {
    const glia_node_t *node = &group->nodes[n];
    if (node->kind == GLIA_NODE_STORE && glia_view_equal(&group->views[node->ref], view)) return n;
  }
  return -1;
}

// Whether a STORE writes what its view held before, times a scalar.
static bool only_rescales(const glia_group_t *group, int store) {
  const glia_node_t *nodes = group->nodes, *value = &nodes[nodes[store].arg[0]];
  if (value->kind != GLIA_NODE_APPLY || value->function != GLIA_FN_MUL) return false;
  const glia_node_t *old = &nodes[value->arg[0]], *factor = &nodes[value->arg[1]];
  return old->kind == GLIA_NODE_LOAD && old->ref == nodes[store].ref &&
         factor->kind == GLIA_NODE_SCALAR;
}

// Runs the consumer after the producer at each position.
static bool join(const glia_pass_t *pass, const glia_link_t *link, glia_group_t *group) {
  const glia_instruction_t *producer = &link->producer.instruction;
  const glia_instruction_t *consumer = &link->consumer.instruction;
  if ((glia_find_reduction(producer) && glia_find_reduction(consumer)) ||
      !glia_link_writes_agree(producer, consumer) || !glia_link_writes_agree(consumer, producer)) {
    return false;
  }
  glia_group_open(group, producer);
  int values[GLIA_MAX_NODES] = {0};
  for (int n = 0; n < consumer->node_count; n++) {
    const glia_node_t *node = &consumer->nodes[n];
    if (glia_node_writes(node)) continue;
    int store = node->kind == GLIA_NODE_LOAD ? find_store(group, &consumer->views[node->ref]) : -1;
    values[n] = store < 0 ? glia_group_import(group, consumer, n, values)
                          : glia_group_round_trip(group, group->nodes[store].arg[0], node->dtype);
  }
  for (int n = 0; n < consumer->node_count; n++) {
    if (!glia_node_writes(&consumer->nodes[n])) continue;
    const glia_view_t *view = &consumer->views[consumer->nodes[n].ref];
    int overwritten = find_store(group, view);
    if (overwritten >= 0) {
      // If the later write is skipped after a failure, this one is lost with it. That is right only
      // for the decay that an optimizer applies before its update.
      if (pass->can_fail && glia_pass_is_output(pass, view->buffer) &&
          !only_rescales(group, overwritten)) {
        return false;
      }
      glia_group_drop_write(group, overwritten);
    }
    glia_group_import(group, consumer, n, values);
  }
  return true;
}

static int count_reads(const glia_instruction_t *map, int32_t buffer) {
  int reads = 0;
  for (int k = map->output_count; k < map->view_count; k++) reads += map->views[k].buffer == buffer;
  return reads;
}

// Drops the stores that only the pair read.
static void drop_inner_stores(const glia_pass_t *pass, const glia_link_t *link,
                              glia_group_t *group) {
  for (int n = 0; n < group->node_count; n++) {
    if (group->nodes[n].kind != GLIA_NODE_STORE) continue;
    int32_t buffer = group->views[group->nodes[n].ref].buffer;
    if (!glia_pass_is_output(pass, buffer) &&
        pass->usage[buffer].reads == count_reads(&link->producer.instruction, buffer) +
                                         count_reads(&link->consumer.instruction, buffer)) {
      glia_group_drop_write(group, n);
    }
  }
}

// Replaces the pair by one MAP at `target`, which is the position of either.
static bool merge(glia_pass_t *pass, int64_t producer, int64_t consumer, int input,
                  int64_t target) {
  glia_link_t link;
  glia_group_t group;
  glia_draft_t map;
  const glia_instruction_t *reader = glia_pass_instruction(pass, consumer);
  if (!glia_link_find(&link, glia_pass_instruction(pass, producer), reader, input) ||
      !join(pass, &link, &group)) {
    return false;
  }
  drop_inner_stores(pass, &link, &group);
  if (!glia_group_finish(&group, reader->origin, &map) || map.instruction.output_count == 0) {
    return false;
  }
  if (!glia_footprint_fits_merged(pass, producer, consumer, &map.instruction, target)) return false;
  glia_space_settle(&map.instruction);
  glia_pass_remove(pass, producer + consumer - target);
  glia_pass_replace(pass, target, &map.instruction);
  return !pass->graph->out_of_memory;
}

// Moving a MAP past heavy work keeps its inputs in memory meanwhile, in place of its outputs. An
// input is kept whole, however little of it the MAP reads.
static bool is_cheap_to_delay(const glia_pass_t *pass, const glia_instruction_t *map,
                              int64_t position) {
  int large_inputs = 0;
  int64_t added_bytes = 0;
  for (int k = 0; k < map->view_count; k++) {
    const glia_view_t *view = &map->views[k];
    if (k < map->output_count) {
      added_bytes -= pass->graph->buffers.items[view->buffer].bytes;
    } else if (view->buffer >= 0 && !glia_view_may_overlap_itself(view)) {
      const glia_lifetime_t *lifetime = &pass->footprint.lifetimes[view->buffer];
      large_inputs++;
      if (lifetime->last < position) added_bytes += lifetime->bytes;
    }
  }
  return large_inputs <= map->output_count && added_bytes <= 0;
}

static bool pull_down_one(glia_pass_t *pass, int64_t position, int64_t latest_heavy) {
  const glia_instruction_t *consumer = glia_pass_instruction(pass, position);
  for (int k = consumer->output_count; k < consumer->view_count; k++) {
    int64_t from = glia_pass_writer(pass, &consumer->views[k], GLIA_OP_MAP);
    if (from < 0) continue;
    const glia_instruction_t *producer = glia_pass_instruction(pass, from);
    if ((from > latest_heavy || is_cheap_to_delay(pass, producer, position)) &&
        glia_pass_can_move(pass, producer, from) && merge(pass, from, position, k, position)) {
      return true;
    }
  }
  return false;
}

// Returns where the MAP ends up. It never rises past heavy work: a gradient's term would otherwise
// be computed in the forward pass, and kept.
static int64_t rise(glia_pass_t *pass, int64_t position, int64_t latest_heavy) {
  const glia_instruction_t *consumer = glia_pass_instruction(pass, position);
  for (int k = consumer->output_count; k < consumer->view_count; k++) {
    int64_t to = glia_pass_writer(pass, &consumer->views[k], GLIA_OP_MAP);
    if (to > latest_heavy && glia_pass_can_move(pass, consumer, to) &&
        merge(pass, to, position, k, to)) {
      return to;
    }
  }
  return position;
}

void glia_pass_fuse(glia_pass_t *pass) {
  int64_t latest_heavy = -1;
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    int64_t position = i;
    if (glia_pass_instruction(pass, i)->opcode == GLIA_OP_MAP) {
      while (pull_down_one(pass, i, latest_heavy)) continue;
      position = rise(pass, i, latest_heavy);
    } else {
      latest_heavy = i;
    }
    glia_pass_visit(pass, position);
  }
}
