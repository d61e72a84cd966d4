#include "compiler/group.h"

void glia_draft_copy(glia_draft_t *map, const glia_instruction_t *instruction) {
  map->instruction = *instruction;
  map->instruction.views =
      memcpy(map->views, instruction->views, (size_t)instruction->view_count * sizeof *map->views);
  map->instruction.nodes =
      memcpy(map->nodes, instruction->nodes, (size_t)instruction->node_count * sizeof *map->nodes);
}

void glia_group_clear(glia_group_t *group) {
  group->view_count = group->node_count = 0;
  group->overflowed = false;
}

static int add_view(glia_group_t *group, const glia_view_t *view) {
  for (int k = 0; k < group->view_count; k++) {
    if (glia_view_equal(&group->views[k], view)) return k;
  }
  if (group->view_count == GLIA_COUNT(group->views)) {
    group->overflowed = true;
    return 0;
  }
  group->views[group->view_count] = *view;
  return group->view_count++;
}

static bool same_node(const glia_node_t *a, const glia_node_t *b) {
  if (a->kind != b->kind || a->dtype != b->dtype || a->function != b->function ||
      a->ref != b->ref || a->arg[2] != b->arg[2]) {
    return false;
  }
  bool commutes = a->kind == GLIA_NODE_APPLY && glia_functions[a->function].commutes;
  return (a->arg[0] == b->arg[0] && a->arg[1] == b->arg[1]) ||
         (commutes && a->arg[0] == b->arg[1] && a->arg[1] == b->arg[0]);
}

int glia_group_add(glia_group_t *group, glia_node_t node) {
  if (node.kind == GLIA_NODE_CAST) {
    glia_dtype_t from = group->nodes[node.arg[0]].dtype;
    if (node.dtype == from || node.dtype == glia_dtype_lane(from)) return node.arg[0];
  }
  for (int n = 0; n < group->node_count; n++) {
    if (same_node(&group->nodes[n], &node)) return n;
  }
  if (group->node_count == GLIA_COUNT(group->nodes)) {
    group->overflowed = true;
    return 0;
  }
  group->nodes[group->node_count] = node;
  return group->node_count++;
}

static bool names_view(const glia_node_t *node) {
  return node->kind == GLIA_NODE_LOAD || glia_node_writes(node);
}

int glia_group_import(glia_group_t *group, const glia_instruction_t *map, int n,
                      const int *values) {
  glia_node_t node = map->nodes[n];
  for (int a = 0; a < 3; a++) {
    node.arg[a] = a < glia_node_arity(&node) ? (uint8_t)values[node.arg[a]] : 0;
  }
  if (names_view(&node)) node.ref = add_view(group, &map->views[node.ref]);
  return glia_group_add(group, node);
}

void glia_group_open(glia_group_t *group, const glia_instruction_t *map) {
  int values[GLIA_MAX_NODES] = {0};
  glia_group_clear(group);
  for (int n = 0; n < map->node_count; n++) values[n] = glia_group_import(group, map, n, values);
}

int glia_group_round_trip(glia_group_t *group, int value, glia_dtype_t dtype) {
  return glia_group_add(group, (glia_node_t){.kind = GLIA_NODE_CAST,
                                             .dtype = (uint8_t)dtype,
                                             .function = GLIA_CAST_INTERMEDIATE,
                                             .arg = {(uint8_t)value}});
}

void glia_group_drop_write(glia_group_t *group, int n) {
  group->nodes[n] = (glia_node_t){.kind = GLIA_NODE_SCALAR, .ref = -1};  // nothing reads it
}

// Copies the views of the live writes, or of the live loads, and notes where each went.
static bool finish_views(const glia_group_t *group, const bool *live, bool writes,
                         glia_draft_t *map, int *refs) {
  int *count = &map->instruction.view_count;
  for (int n = 0; n < group->node_count; n++) {
    const glia_node_t *node = &group->nodes[n];
    if (!live[n] || !names_view(node) || glia_node_writes(node) != writes) continue;
    if (*count == GLIA_MAX_MAP_VIEWS) return false;
    map->views[*count] = group->views[node->ref];
    refs[n] = (*count)++;
  }
  return true;
}

bool glia_group_finish(const glia_group_t *group, int origin, glia_draft_t *map) {
  enum { ROOM = GLIA_COUNT(group->nodes) };
  bool live[ROOM] = {false};
  for (int n = group->node_count - 1; n >= 0; n--) {
    const glia_node_t *node = &group->nodes[n];
    live[n] |= glia_node_writes(node);
    for (int a = 0; live[n] && a < glia_node_arity(node); a++) live[node->arg[a]] = true;
  }
  glia_instruction_t *instruction = &map->instruction;
  *instruction = (glia_instruction_t){
      .opcode = GLIA_OP_MAP, .origin = origin, .views = map->views, .nodes = map->nodes};
  int refs[ROOM] = {0}, values[ROOM] = {0};
  if (group->overflowed || !finish_views(group, live, true, map, refs)) return false;
  instruction->output_count = instruction->view_count;
  if (!finish_views(group, live, false, map, refs)) return false;
  for (int n = 0; n < group->node_count; n++) {
    if (!live[n]) continue;
    if (instruction->node_count == GLIA_MAX_NODES) return false;
    glia_node_t node = group->nodes[n];
    for (int a = 0; a < glia_node_arity(&node); a++) node.arg[a] = (uint8_t)values[node.arg[a]];
    if (names_view(&node)) node.ref = refs[n];
    values[n] = instruction->node_count;
    map->nodes[instruction->node_count++] = node;
  }
  return true;
}
