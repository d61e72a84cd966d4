// The observer behind torch.profiler: it keeps an event for each kernel that runs.
//
// A kernel runs long after the call that queued it. The queue notes the call's correlation number,
// and a program knows which queued instruction each of its own came from. A fused kernel belongs to
// its product if it has one, and else to its last operator.
#ifndef GLIA_ANALYSIS_PROFILE_TIMELINE_H
#define GLIA_ANALYSIS_PROFILE_TIMELINE_H

#include "analysis/profile/event.h"
#include "trace/trace.h"

// Zero is stopped.
typedef struct glia_timeline_recorder {
  glia_observer_t observer;
  GLIA_ARRAY(glia_profile_event_t) events;
  int64_t max_events, dropped;
  int64_t queued_before, started_at;  // earlier work is left out
} glia_timeline_recorder_t;

// As glia_profile_start and glia_profile_stop of api/profile.h.
void glia_timeline_start(glia_timeline_recorder_t *recorder, glia_trace_t *trace,
                         int64_t max_events);
glia_timeline_t glia_timeline_stop(glia_timeline_recorder_t *recorder, glia_trace_t *trace);

#endif
