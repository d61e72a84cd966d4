// A MAP while a pass builds or changes it: its views, and a body in which equal nodes are one.
// Here outputs and inputs may come in any order, and nodes may be dead until it is finished.
#ifndef GLIA_COMPILER_GROUP_H
#define GLIA_COMPILER_GROUP_H

#include "graph/table.h"

// A CAST's `function` when it stands for the rounding of a temporary that fusion took away. Unlike
// a cast that the user wrote, a pattern may drop it.
enum { GLIA_CAST_INTERMEDIATE = 1 };

// There is room for two MAPs and the casts that join them.
typedef struct glia_group {
  int view_count, node_count;
  bool overflowed;
  glia_view_t views[2 * GLIA_MAX_MAP_VIEWS];
  glia_node_t nodes[2 * GLIA_MAX_NODES + GLIA_MAX_MAP_VIEWS];
} glia_group_t;

// An instruction that has a body, with room for its own arrays.
typedef struct glia_draft {
  glia_instruction_t instruction;
  glia_view_t views[GLIA_MAX_MAP_VIEWS];
  glia_node_t nodes[GLIA_MAX_NODES];
} glia_draft_t;

void glia_draft_copy(glia_draft_t *map, const glia_instruction_t *instruction);

void glia_group_clear(glia_group_t *group);

// Adds node `n` of `map` and returns its index here. Its arguments are `values[arg]`.
int glia_group_import(glia_group_t *group, const glia_instruction_t *map, int n, const int *values);

// Makes the group a copy of one MAP.
void glia_group_open(glia_group_t *group, const glia_instruction_t *map);

// Adds a node whose arguments and `ref` are already this group's.
int glia_group_add(glia_group_t *group, glia_node_t node);

// What loading back `value` would give after storing it as `dtype`.
int glia_group_round_trip(glia_group_t *group, int value, glia_dtype_t dtype);

// Takes away a STORE or REDUCE.
void glia_group_drop_write(glia_group_t *group, int n);

// Writes the live part as a MAP, possibly one without outputs. False if it is too large for one.
bool glia_group_finish(const glia_group_t *group, int origin, glia_draft_t *map);

#endif
