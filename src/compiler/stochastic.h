// Stochastic rounding: a float32 result goes to one of the two 16-bit floats around it, the nearer
// one more often, so that small updates add up on average instead of being lost.
#ifndef GLIA_COMPILER_STOCHASTIC_H
#define GLIA_COMPILER_STOCHASTIC_H

#include "graph/graph.h"

// Rewrites the graph of one call. Attention's outputs and constants are still rounded to nearest.
void glia_round_stochastically(glia_graph_t *graph, int64_t seed);

// What the lazy device's floats are rounded to, whatever type they show.
typedef enum glia_precision {
  GLIA_PRECISION_FULL,
  GLIA_PRECISION_DOWNCAST,  // float32 to bfloat16, and float64 to float32
  GLIA_PRECISION_BF16,      // both to bfloat16
} glia_precision_t;

glia_dtype_t glia_precision_dtype(glia_precision_t precision, glia_dtype_t dtype);

// Makes the graph of one call round its results in place. The statistics that norms and attention
// keep for their backward are left whole, as they are for 16-bit tensors.
void glia_round_to_precision(glia_graph_t *graph, glia_precision_t precision, bool stochastic,
                             int64_t seed);

#endif
