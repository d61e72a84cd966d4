// Makes the profilers' events of what they hear.
#ifndef GLIA_ANALYSIS_PROFILE_DESCRIBE_H
#define GLIA_ANALYSIS_PROFILE_DESCRIBE_H

#include "analysis/profile/event.h"
#include "trace/observer.h"

#define GLIA_PROFILE_EVENTS (GLIA_EVENT_BIT(TASK_ENDS) | GLIA_EVENT_BIT(SPAN_ENDS))

// For one of those. False for a span within a task, whose time is that task's. A task's device and
// correlation are left to the caller.
bool glia_profile_describe(glia_event_t kind, const void *subject, glia_profile_event_t *out_event);

#endif
