// A context's trace: the list of its observers, its counters and its current step.
//
// The trace is a stream. It keeps no events, so a run that nobody listens to pays one test for
// each. The caller holds the context's lock, except where noted. Zero is a trace without observers.
#ifndef GLIA_TRACE_TRACE_H
#define GLIA_TRACE_TRACE_H

#include <stdatomic.h>

#include "base/arena.h"
#include "trace/counters.h"
#include "trace/observer.h"
#include "trace/sites.h"
#include "trace/tally.h"

typedef struct glia_trace {
  glia_observer_t *observers;  // in the order of their adding
  _Atomic uint32_t events;     // that any of them hears of
  bool needs_attributions;     // any of them does
  glia_counters_t counters;
  glia_tally_t tallies[GLIA_TALLY_COUNT];
  int64_t step;
  glia_sites_t sites;
  glia_arena_t scratch;  // holds the call that is being announced
} glia_trace_t;

void glia_trace_release(glia_trace_t *trace);

// ---- Observers ----

// Each does nothing if that is so already. Neither may be called from an observer.
void glia_trace_add_observer(glia_trace_t *trace, glia_observer_t *observer);
void glia_trace_remove_observer(glia_trace_t *trace, glia_observer_t *observer);

// Whether anyone hears of one of these events. Needs no lock.
static inline bool glia_trace_wants(const glia_trace_t *trace, uint32_t events) {
  return atomic_load_explicit(&trace->events, memory_order_relaxed) & events;
}

static inline bool glia_trace_wants_calls(const glia_trace_t *trace) {
  return glia_trace_wants(trace, GLIA_EVENT_BIT(CALL_BEGINS) | GLIA_EVENT_BIT(CALL_ENDS));
}

static inline void glia_trace_notify(const glia_trace_t *trace, glia_event_t event,
                                     const void *subject) {
  if (!glia_trace_wants(trace, 1U << event)) return;
  for (glia_observer_t *observer = trace->observers; observer; observer = observer->next) {
    if (observer->events >> event & 1) observer->notify(observer, event, subject);
  }
}

// ---- The program ----

// What a thread is calling, or called last. Work is queued long before it runs, so the queue keeps
// a copy with each call's instructions.
typedef struct glia_caller {
  glia_site_t site;
  const char *name;      // the operator's; "" between calls
  uint64_t correlation;  // the number by which the framework knows the call, or 0
} glia_caller_t;

extern _Thread_local glia_caller_t glia_caller;

// For the events of calls. `call` is a copy from glia_call_copy, and gets its step here.
void glia_trace_call(glia_trace_t *trace, glia_event_t event, glia_traced_call_t *call);

void glia_trace_graph(glia_trace_t *trace, glia_traced_graph_t graph);

// The one way in which a step ends.
void glia_trace_end_step(glia_trace_t *trace);

#endif
