// A graph: instructions in the order that they run, with the buffers and scalars that they name.
//
// Lowering one operator makes a small graph; the queue strings those together; the compiler's
// passes rewrite the result in place.
#ifndef GLIA_GRAPH_GRAPH_H
#define GLIA_GRAPH_GRAPH_H

#include "base/alloc.h"
#include "base/arena.h"
#include "graph/instruction.h"

// A buffer with neither flag is a temporary: it has memory only while instructions need it.
enum {
  GLIA_BUFFER_INPUT = 1,   // has contents before the graph runs
  GLIA_BUFFER_OUTPUT = 2,  // its contents matter afterwards
};

typedef struct glia_buffer_info {
  int64_t bytes;
  int flags;
} glia_buffer_info_t;

// A compiled graph is recorded once and joins the queue many times. Each time, scalars with a
// random role get the generator's seed, or have its offset added.
typedef enum glia_scalar_role {
  GLIA_SCALAR_PLAIN,
  GLIA_SCALAR_SEED,
  GLIA_SCALAR_OFFSET,
  GLIA_SCALAR_NONCE,  // gets a number that it never had before
  GLIA_SCALAR_ROLE_COUNT
} glia_scalar_role_t;

// An argument that is bound when the graph runs, so that a new value needs no new program.
typedef struct glia_scalar {
  glia_number_t value;
  glia_scalar_role_t role;
} glia_scalar_t;

// Zero is an empty graph.
typedef struct glia_graph {
  GLIA_ARRAY(glia_instruction_t) instructions;
  GLIA_ARRAY(glia_buffer_info_t) buffers;
  GLIA_ARRAY(glia_scalar_t) scalars;
  glia_arena_t arena;  // holds the instructions' arrays
  // Set by the first addition that found no memory. Builders need not check each addition: later
  // ones do nothing and return 0, and whoever uses the graph checks this first.
  bool out_of_memory;
} glia_graph_t;

int32_t glia_graph_add_buffer(glia_graph_t *graph, int64_t bytes, int flags);
int32_t glia_graph_add_scalar(glia_graph_t *graph, glia_scalar_t scalar);

// Appends a copy of `instruction` and its arrays.
void glia_graph_append(glia_graph_t *graph, const glia_instruction_t *instruction);

// Makes `*slot` a copy of `instruction`, with its arrays in the graph's arena.
void glia_graph_set(glia_graph_t *graph, glia_instruction_t *slot,
                    const glia_instruction_t *instruction);

// The memory that the graph itself takes.
int64_t glia_graph_bytes(const glia_graph_t *graph);

// Empties the graph, and keeps its memory for the next.
void glia_graph_reset(glia_graph_t *graph);
void glia_graph_release(glia_graph_t *graph);

#endif
