// Takes the calls that a front end reports, and passes each to the trace, or to the log of the
// capture that its thread is making. api/trace.h has the contracts.
#ifndef GLIA_RUNTIME_TRACING_H
#define GLIA_RUNTIME_TRACING_H

#include "runtime/context.h"

// `event` is one of those of calls.
void glia_tracing_call(glia_context_t *context, glia_event_t event, const glia_traced_call_t *call);

// A kernel that a node launches gets the node's line and mode, as a call does.
void glia_tracing_graph(glia_context_t *context, glia_traced_graph_t graph);

// From now on this thread's calls belong to a node of a compiled graph; with NULL, they do not.
void glia_tracing_set_node(glia_context_t *context, const glia_site_t *site, bool is_full_graph);

#endif
