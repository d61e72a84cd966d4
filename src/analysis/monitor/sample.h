// A sample: the counters of the machine and of all the user's processes at one moment.
#ifndef GLIA_ANALYSIS_MONITOR_SAMPLE_H
#define GLIA_ANALYSIS_MONITOR_SAMPLE_H

#include "analysis/monitor/page.h"
#include "base/linux/usage.h"

typedef struct glia_sampled_process {
  int pid;
  int64_t time_ns;  // when its page was read
  char error[256];  // why it has no page; the page is zero then
  glia_process_usage_t usage;
  glia_page_t page;
} glia_sampled_process_t;

typedef struct glia_sample {
  int64_t time_ns;
  glia_host_usage_t host;
  GLIA_ARRAY(glia_sampled_process_t) processes;  // by rising id
} glia_sample_t;

glia_status_t glia_sample_take(glia_sample_t **out_sample);
void glia_sample_destroy(glia_sample_t *sample);

#endif
