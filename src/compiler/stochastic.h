// Stochastic rounding: a float32 result goes to one of the two 16-bit floats around it, the nearer
// one more often, so that small updates add up on average instead of being lost.
#ifndef GLIA_COMPILER_STOCHASTIC_H
#define GLIA_COMPILER_STOCHASTIC_H

#include "graph/graph.h"

// Rewrites the graph of one call. Attention's outputs and constants are still rounded to nearest.
void glia_round_stochastically(glia_graph_t *graph, int64_t seed);

#endif
