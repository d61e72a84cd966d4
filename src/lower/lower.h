// Lowering: one call of a framework operator becomes instructions.
#ifndef GLIA_LOWER_LOWER_H
#define GLIA_LOWER_LOWER_H

#include "graph/graph.h"
#include "lower/call.h"

int glia_operator_count(void);
const glia_operator_info_t *glia_operator_info(int op);

// The name of the operator that an instruction came from, or NULL.
const char *glia_origin_name(int origin);

// The row of the operator with this name, or -1.
int glia_operator_find(const char *name);

// Appends the instructions for `call` to `graph`, whose buffers so far are those of the arguments.
// Each new tensor among the results starts at offset 0 of a new buffer of its own, flagged as an
// output; the results' memory is the graph's arena.
//
// Returns false to decline, for arguments that are wrong just as for those that we do not cover.
// The graph is then thrown away and PyTorch's CPU kernel gets the call: it computes the result, or
// raises PyTorch's own error. `call->random` moves only if the call is accepted.
bool glia_lower(glia_graph_t *graph, glia_call_t *call);

#endif
