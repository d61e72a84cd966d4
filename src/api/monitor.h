// The private API for monitoring: what the tools read.
#ifndef GLIA_API_MONITOR_H
#define GLIA_API_MONITOR_H

#include <stdbool.h>

#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

struct glia_sample;

// Lists this process among the tools until it exits, if that can be done.
GLIA_API void glia_monitor_join(void);

// The counters of the machine and of all this user's processes, now.
GLIA_API glia_status_t glia_monitor_sample(struct glia_sample **out_sample);
GLIA_API void glia_monitor_sample_free(struct glia_sample *sample);

// What happened between two samples, as the JSON of analysis/monitor/report.h, for glia_text_free.
GLIA_API glia_status_t glia_monitor_report(const struct glia_sample *before,
                                           const struct glia_sample *after, char **out_json);

// The `instance_info` and `neuron_hardware_info` that every report of neuron-monitor repeats, as
// one JSON object for glia_text_free. They describe the instance that this process emulates.
GLIA_API glia_status_t glia_monitor_hardware(char **out_json);

#ifdef __cplusplus
}
#endif

#endif
