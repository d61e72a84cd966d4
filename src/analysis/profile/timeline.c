#include "analysis/profile/timeline.h"

#include "analysis/profile/describe.h"
#include "base/clock.h"
#include "executor/run.h"

// False if the task's call was made before the recorder started.
static bool find_call(const glia_timeline_recorder_t *recorder, const glia_run_t *run,
                      glia_profile_event_t *event) {
  const int32_t *source_of = run->executable->program.source_of;
  const glia_attribution_t *call =
      source_of ? glia_recording_attribution(run->recording, source_of[run->next]) : NULL;
  if (!call || call->queued_before < recorder->queued_before) return false;
  event->correlation = call->caller.correlation;
  event->device = call->device;
  return true;
}

static void notify(glia_observer_t *observer, glia_event_t kind, const void *subject) {
  glia_timeline_recorder_t *recorder = (glia_timeline_recorder_t *)observer;
  glia_profile_event_t event;
  if (!glia_profile_describe(kind, subject, &event) || event.start < recorder->started_at ||
      (kind == GLIA_EVENT_TASK_ENDS && !find_call(recorder, subject, &event))) {
    return;
  }
  recorder->dropped +=
      recorder->events.count >= recorder->max_events || !GLIA_PUSH(recorder->events, event);
}

void glia_timeline_start(glia_timeline_recorder_t *recorder, glia_trace_t *trace,
                         int64_t max_events) {
  glia_free(glia_timeline_stop(recorder, trace).events);
  *recorder = (glia_timeline_recorder_t){
      .observer = {.notify = notify, .events = GLIA_PROFILE_EVENTS, .needs_attributions = true},
      .max_events = max_events,
      .queued_before = trace->counters.instructions_queued,
      .started_at = glia_clock_ns()};
  glia_trace_add_observer(trace, &recorder->observer);
}

glia_timeline_t glia_timeline_stop(glia_timeline_recorder_t *recorder, glia_trace_t *trace) {
  glia_trace_remove_observer(trace, &recorder->observer);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t shift = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec - glia_clock_ns();
  glia_timeline_t timeline = {recorder->events.items, recorder->events.count, recorder->dropped};
  for (int64_t i = 0; i < timeline.count; i++) {
    timeline.events[i].start += shift;
    timeline.events[i].end += shift;
  }
  *recorder = (glia_timeline_recorder_t){0};
  return timeline;
}
