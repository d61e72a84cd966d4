// The verifier. It trusts nothing but the counts of a graph's arrays, and what passes it runs
// without touching memory outside its buffers.
#ifndef GLIA_GRAPH_VERIFY_H
#define GLIA_GRAPH_VERIFY_H

#include "graph/graph.h"

// No view has more positions, and no buffer more bytes, so that sums of them cannot overflow.
#define GLIA_MAX_EXTENT ((int64_t)1 << 48)

// Whether every element of a view of memory lies within the first `bytes` of its buffer.
bool glia_view_fits(const glia_view_t *view, int64_t bytes);

// Fails with GLIA_INVALID, naming the instruction and the rule that it breaks.
glia_status_t glia_graph_verify(const glia_graph_t *graph);

#endif
