// What happened between two samples, as JSON with the metric groups of AWS's neuron-monitor.
//
// The object has `neuron_runtime_data`, `system_data`, and `tools`, the processes that only watch.
// Beyond AWS's fields, a process has `command`, and `glia` with its version and its own instance;
// a loaded model has `runs`. Texts are the processes' own bytes, which need not be UTF-8.
#ifndef GLIA_ANALYSIS_MONITOR_REPORT_H
#define GLIA_ANALYSIS_MONITOR_REPORT_H

#include "analysis/monitor/sample.h"
#include "base/text.h"

// The two may be one sample. A process that `before` lacks is measured from its start.
void glia_report_print(glia_text_t *text, const glia_sample_t *before, const glia_sample_t *after);

#endif
