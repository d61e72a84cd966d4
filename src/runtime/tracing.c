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

// A node has the line that it was traced from, if that is the user's, and else its caller's.
static void place_in_node(glia_traced_call_t *call) {
  glia_site_t site = position.node_site;
  if (!site.file) {
    site.file = call->site.file;
    site.line = call->site.line;
  }
  site.backward = call->site.backward;
  call->site = site;
  if (call->mode == GLIA_MODE_EAGER) call->mode = GLIA_MODE_COMPILED;
  if (position.is_full_graph) call->flags |= GLIA_CALL_FULL_GRAPH;
}

void glia_tracing_call(glia_context_t *context, glia_event_t event,
                       const glia_traced_call_t *reported) {
  glia_traced_call_t call = *reported;
  position.depth -= event == GLIA_EVENT_CALL_ENDS;
  call.depth = position.depth;
  position.depth += event == GLIA_EVENT_CALL_BEGINS;
  if (position.node_context == context) place_in_node(&call);

  glia_capture_t *capture = glia_capture_current(context);
  if (capture) {
    if (capture->is_traced) glia_call_log_call(&capture->log, &capture->recording, event, &call);
    return;
  }
  glia_arena_reset(&context->trace.scratch);
  glia_traced_call_t *copy = glia_call_copy(&context->trace.scratch, &call);
  if (copy) glia_trace_call(&context->trace, event, copy);
}
