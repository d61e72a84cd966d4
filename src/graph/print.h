// Graphs as text, for `glia explain` and for people who work on the passes.
#ifndef GLIA_GRAPH_PRINT_H
#define GLIA_GRAPH_PRINT_H

#include "base/text.h"
#include "graph/graph.h"

// Prints a verified graph's instructions. `origin_name` may be NULL, and may return NULL.
void glia_graph_print(glia_text_t *text, const glia_graph_t *graph,
                      glia_origin_name_fn *origin_name);

#endif
