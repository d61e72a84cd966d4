// A graph's structure as a run of 64-bit words: the form in which the queue records it, by which
// programs are looked up, and which cache files hold. Scalars' values are not part of it.
//
//   for each instruction:
//     opcode | attribute count << 8 | node count << 16 | origin << 32
//     output count | view count << 32
//     for each view:      dtype | ndim << 8 | buffer << 32, offset, (size, stride) per dimension
//     for each attribute: its bits
//     for each node:      kind | dtype << 4 | function << 8 | args << 15, 22, 29 | ref << 36
//   for each buffer:      flags | bytes << 2
//   the numbers of instructions, buffers and scalars
#ifndef GLIA_GRAPH_ENCODE_H
#define GLIA_GRAPH_ENCODE_H

#include "graph/graph.h"

enum { GLIA_MAX_SCALARS = 1 << 22 };

typedef GLIA_ARRAY(int64_t) glia_words_t;

// Where a graph's buffer lies in a larger graph that it is being added to.
typedef struct glia_placement {
  int32_t buffer;
  int64_t shift;  // in bytes; a multiple of the element size of every view of it
} glia_placement_t;

// How a graph's names change as it is added to a larger one. Zero changes nothing.
typedef struct glia_renaming {
  const glia_placement_t *buffers;
  int64_t first_scalar, first_host_call;
} glia_renaming_t;

// Each appends to `words`, or returns false for lack of memory and leaves it as it was.
bool glia_encode_instructions(glia_words_t *words, const glia_graph_t *graph,
                              const glia_renaming_t *renaming);
bool glia_encode_ending(glia_words_t *words, int64_t instruction_count,
                        const glia_buffer_info_t *buffers, int64_t buffer_count,
                        int64_t scalar_count);
bool glia_encode_graph(glia_words_t *words, const glia_graph_t *graph);

// Fills an empty graph, with zeros for its scalars. Any words are safe to decode, but the graph is
// only safe to use once verified. The caller releases it, after a failure too.
glia_status_t glia_decode_graph(const int64_t *words, int64_t count, glia_graph_t *graph);

// Files hold scalars apart from their graph, each as its value and then its role.
enum { GLIA_SCALAR_WORDS = 2 };

bool glia_encode_scalars(glia_words_t *words, const glia_scalar_t *scalars, int64_t count);

// Reads `count` scalars. Fails with GLIA_INVALID on a role that does not exist.
glia_status_t glia_decode_scalars(const int64_t *words, int64_t count, glia_scalar_t *scalars);

#endif
