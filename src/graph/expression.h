// The body of a MAP: what happens at each position of its views, as a list of nodes in which every
// node comes after its arguments. All loads at a position happen before its stores.
#ifndef GLIA_GRAPH_EXPRESSION_H
#define GLIA_GRAPH_EXPRESSION_H

#include "base/functions.h"

enum { GLIA_MAX_NODES = 96 };

typedef enum glia_node_kind {
  GLIA_NODE_LOAD,    // the element of view `ref`; dtype is the view's
  GLIA_NODE_SCALAR,  // the graph's scalar `ref`: `real` for a float lane type, else `integer`
  GLIA_NODE_CAST,    // arg[0] converted to dtype, which may be any type
  GLIA_NODE_APPLY,   // `function` of the args; dtype is its result's lane type
  GLIA_NODE_STORE,   // writes arg[0], of the view's lane type, to view `ref`
  // Combines arg[0] by `function` (ADD, MUL, MAX or MIN) over the dimensions in which view `ref`
  // has stride 0, and writes the result there. A body has at most one.
  GLIA_NODE_REDUCE,
  GLIA_NODE_KIND_COUNT
} glia_node_kind_t;

// A node's value lives in the lane type of its dtype, and is exactly representable in its dtype.
typedef struct glia_node {
  uint8_t kind;      // a glia_node_kind_t
  uint8_t dtype;     // a glia_dtype_t; for STORE and REDUCE, the view's
  uint8_t function;  // a glia_function_t, or 0
  uint8_t arg[3];    // earlier nodes, or 0
  int32_t ref;       // a view of the instruction or a scalar of the graph, or 0
} glia_node_t;

static inline int glia_node_arity(const glia_node_t *node) {
  if (node->kind == GLIA_NODE_APPLY) return glia_functions[node->function].arity;
  return node->kind != GLIA_NODE_LOAD && node->kind != GLIA_NODE_SCALAR;
}

static inline bool glia_node_writes(const glia_node_t *node) {
  return node->kind == GLIA_NODE_STORE || node->kind == GLIA_NODE_REDUCE;
}

#endif
