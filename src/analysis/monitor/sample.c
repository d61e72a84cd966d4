#include "analysis/monitor/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/monitor/directory.h"
#include "base/clock.h"

static glia_status_t add_process(void *context, int pid, const glia_page_t *page) {
  glia_sample_t *sample = context;
  int64_t now = glia_clock_ns();
  if (!GLIA_RESERVE(sample->processes, 1)) return GLIA_OUT_OF_MEMORY;
  glia_sampled_process_t *process = &sample->processes.items[sample->processes.count];
  memset(process, 0, sizeof *process);
  process->pid = pid;
  process->time_ns = now;
  if (page) {
    process->page = *page;
  } else {
    (void)snprintf(process->error, sizeof process->error, "%s", glia_message());
  }
  if (glia_process_usage_read(pid, &process->usage)) sample->processes.count++;
  return GLIA_OK;
}

static int by_id(const void *a, const void *b) {
  return ((const glia_sampled_process_t *)a)->pid - ((const glia_sampled_process_t *)b)->pid;
}

glia_status_t glia_sample_take(glia_sample_t **out_sample) {
  glia_sample_t *sample = glia_alloc(sizeof *sample);
  if (!sample) return GLIA_OUT_OF_MEMORY;
  sample->time_ns = glia_clock_ns();
  glia_status_t status = glia_host_usage_read(&sample->host);
  if (status == GLIA_OK) status = glia_directory_scan(add_process, sample);
  if (status != GLIA_OK) {
    glia_sample_destroy(sample);
    return status;
  }
  if (sample->processes.count > 1) {
    qsort(sample->processes.items, (size_t)sample->processes.count, sizeof *sample->processes.items,
          by_id);
  }
  *out_sample = sample;
  return GLIA_OK;
}

void glia_sample_destroy(glia_sample_t *sample) {
  if (!sample) return;
  glia_free(sample->host.cpus.items);
  glia_free(sample->processes.items);
  glia_free(sample);
}
