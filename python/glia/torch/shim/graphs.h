// Captured graphs, for torch.compile: calls on placeholders are recorded once, and each later step
// joins the queue in one call.
#ifndef GLIA_SHIM_GRAPHS_H
#define GLIA_SHIM_GRAPHS_H

#include <torch/library.h>

namespace glia {

// Whether this thread is capturing a graph.
bool capturing();

// Takes what `capture_end` returned. This is no operator: the garbage collector calls it at any
// time, and a tracer that was at work then would record it.
void release_graph(int64_t address);

// Defines the operators that glia/torch/_program.py calls.
void define_graph_operators(torch::Library &library);

}  // namespace glia

#endif
