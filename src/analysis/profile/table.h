// The observer behind GLIA_PROFILE=1: it sums the kernels' times by label, and writes them to
// standard error when the process exits.
#ifndef GLIA_ANALYSIS_PROFILE_TABLE_H
#define GLIA_ANALYSIS_PROFILE_TABLE_H

#include "trace/trace.h"

// Reads the setting, and adds the observer to the trace or removes it. A process has one table.
glia_status_t glia_profile_table_configure(glia_trace_t *trace);

#endif
