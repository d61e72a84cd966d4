// What Linux has measured of the machine and of one process. Times are in its clock ticks.
#ifndef GLIA_BASE_LINUX_USAGE_H
#define GLIA_BASE_LINUX_USAGE_H

#include "base/alloc.h"

// The columns of /proc/stat. The last is time that a hypervisor took.
enum { GLIA_CPU_STATES = 8, GLIA_COMMAND_BYTES = 1024 };

typedef struct glia_cpu_times {
  int64_t cpu;  // -1 for all together
  uint64_t ticks[GLIA_CPU_STATES];
} glia_cpu_times_t;

// Zero is empty; release it with glia_free(cpus.items).
typedef struct glia_host_usage {
  GLIA_ARRAY(glia_cpu_times_t) cpus;
  uint64_t context_switches;
  int64_t memory_total, memory_used, swap_total, swap_used;  // bytes; a total of 0 if unknown
} glia_host_usage_t;

glia_status_t glia_host_usage_read(glia_host_usage_t *usage);

// Takes in one line of /proc/stat.
glia_status_t glia_host_usage_parse(glia_host_usage_t *usage, const char *line);

typedef struct glia_process_usage {
  uint64_t user_ticks, system_ticks;
  uint64_t start_ticks;  // since boot
  double age_seconds;
  int64_t resident_bytes;
  bool stopped;                      // by Ctrl-Z or a debugger
  char command[GLIA_COMMAND_BYTES];  // its arguments, with spaces between
} glia_process_usage_t;

// False if the process has ended.
bool glia_process_usage_read(int pid, glia_process_usage_t *out_usage);

// Takes in /proc/<pid>/stat. False if it is not that.
bool glia_process_usage_parse(glia_process_usage_t *usage, const char *text);

#endif
