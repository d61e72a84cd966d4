#include "trace/trace.h"

_Static_assert(GLIA_EVENT_COUNT <= 32, "a set of events is one uint32_t");

_Thread_local glia_caller_t glia_caller = {.name = ""};

void glia_trace_release(glia_trace_t *trace) {
  for (int t = 0; t < GLIA_TALLY_COUNT; t++) glia_tally_release(&trace->tallies[t]);
  glia_sites_release(&trace->sites);
  glia_arena_release(&trace->scratch);
}

// ---- Observers ----

// Where the observer is in the list, or else the list's end.
static glia_observer_t **link_of(glia_trace_t *trace, const glia_observer_t *observer) {
  glia_observer_t **link = &trace->observers;
  while (*link && *link != observer) link = &(*link)->next;
  return link;
}

static void sum_up_observers(glia_trace_t *trace) {
  uint32_t events = 0;
  trace->needs_attributions = false;
  for (const glia_observer_t *observer = trace->observers; observer; observer = observer->next) {
    events |= observer->events;
    trace->needs_attributions |= observer->needs_attributions;
  }
  trace->events = events;
}

void glia_trace_add_observer(glia_trace_t *trace, glia_observer_t *observer) {
  glia_observer_t **link = link_of(trace, observer);
  if (*link) return;
  observer->next = NULL;
  *link = observer;
  sum_up_observers(trace);
}

void glia_trace_remove_observer(glia_trace_t *trace, glia_observer_t *observer) {
  glia_observer_t **link = link_of(trace, observer);
  if (*link) *link = observer->next;
  sum_up_observers(trace);
}

// ---- The program ----

void glia_trace_call(glia_trace_t *trace, glia_event_t event, glia_traced_call_t *call) {
  glia_caller.site = call->site;
  glia_caller.name = event == GLIA_EVENT_CALL_BEGINS ? call->op->name : "";
  call->step = trace->step;
  glia_trace_notify(trace, event, call);
}

void glia_trace_graph(glia_trace_t *trace, glia_traced_graph_t graph) {
  graph.site = glia_sites_intern(&trace->sites, graph.site);
  graph.step = trace->step;
  // A lazy graph ends inside the call that needs its values, which stays the caller.
  if (graph.kind != GLIA_GRAPH_LAZY) {
    glia_caller.site = graph.site;
    glia_caller.name = "";
  }
  glia_trace_notify(trace, GLIA_EVENT_GRAPH, &graph);
}

void glia_trace_end_step(glia_trace_t *trace) {
  glia_trace_notify(trace, GLIA_EVENT_STEP_ENDS, &trace->step);
  trace->step++;
}
