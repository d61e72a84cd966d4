#include "runtime/tracing.h"

#include "runtime/capture.h"
#include "trace/calls.h"

// Where this thread is in the program.
static _Thread_local struct {
  int depth;
  const glia_context_t *node_context;  // NULL outside a compiled graph
  glia_site_t node_site;
  bool is_full_graph;
} position;

void glia_tracing_set_node(glia_context_t *context, const glia_site_t *site, bool is_full_graph) {
  position.node_context = site ? context : NULL;
  position.is_full_graph = is_full_graph;
  if (site) position.node_site = glia_sites_intern(&context->trace.sites, *site);
}

void glia_tracing_graph(glia_context_t *context, glia_traced_graph_t graph) {
  if (graph.launch && position.node_context == context) {
    graph.site = glia_site_of_node(position.node_site, graph.site);
    if (graph.mode == GLIA_MODE_EAGER) graph.mode = GLIA_MODE_COMPILED;
  }
  glia_trace_graph(&context->trace, graph);
}

void glia_tracing_call(glia_context_t *context, glia_event_t event,
                       const glia_traced_call_t *reported) {
  glia_traced_call_t call = *reported;
  position.depth -= event == GLIA_EVENT_CALL_ENDS;
  call.depth = position.depth;
  position.depth += event == GLIA_EVENT_CALL_BEGINS;
  glia_capture_t *capture = glia_capture_current(context);
  bool is_in_node = position.node_context == context;
  if ((is_in_node || capture) && call.mode == GLIA_MODE_EAGER) call.mode = GLIA_MODE_COMPILED;
  if (is_in_node && position.is_full_graph) call.flags |= GLIA_CALL_FULL_GRAPH;

  if (capture) {
    // Each run has a caller of its own, so the log keeps only the node's part of the site.
    call.site = is_in_node ? position.node_site : (glia_site_t){0};
    if (capture->is_traced) glia_call_log_call(&capture->log, &capture->recording, event, &call);
    return;
  }
  if (is_in_node) call.site = glia_site_of_node(position.node_site, call.site);
  glia_arena_reset(&context->trace.scratch);
  glia_traced_call_t *copy = glia_call_copy(&context->trace.scratch, &call);
  if (copy) glia_trace_call(&context->trace, event, copy);
}
