// How one graph differs from another, in a sentence for whoever wonders why it compiles again.
#ifndef GLIA_GRAPH_DIFFERENCE_H
#define GLIA_GRAPH_DIFFERENCE_H

#include "base/text.h"
#include "graph/graph.h"

// Larger for graphs that are more alike: first in their operators, then in their shapes.
int64_t glia_graph_likeness(const glia_graph_t *graph, const glia_graph_t *earlier);

// Prints the first difference.
void glia_graph_print_difference(glia_text_t *text, const glia_graph_t *graph,
                                 const glia_graph_t *earlier, glia_origin_name_fn *origin_name);

#endif
