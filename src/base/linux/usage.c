#include "base/linux/usage.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/linux/proc.h"

// Fields of /proc/<pid>/stat, as proc(5) numbers them.
enum { STATE = 3, USER_TIME = 14, SYSTEM_TIME = 15, START_TIME = 22 };

glia_status_t glia_host_usage_parse(glia_host_usage_t *usage, const char *line) {
  if (strncmp(line, "ctxt ", 5) == 0) usage->context_switches = strtoull(line + 5, NULL, 10);
  if (strncmp(line, "cpu", 3) != 0) return GLIA_OK;
  glia_cpu_times_t times = {.cpu = -1};
  char *rest = (char *)line + 3;
  if (isdigit((unsigned char)*rest)) times.cpu = strtoll(rest, &rest, 10);
  for (int s = 0; s < GLIA_CPU_STATES; s++) times.ticks[s] = strtoull(rest, &rest, 10);
  return GLIA_PUSH(usage->cpus, times) ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

static int64_t bytes_at(const char *folder, const char *name, const char *key) {
  return 1024 * glia_max(0, glia_proc_number(folder, name, key));
}

glia_status_t glia_host_usage_read(glia_host_usage_t *usage) {
  usage->memory_total = bytes_at("/proc", "meminfo", "MemTotal:");
  usage->memory_used = usage->memory_total - bytes_at("/proc", "meminfo", "MemAvailable:");
  usage->swap_total = bytes_at("/proc", "meminfo", "SwapTotal:");
  usage->swap_used = usage->swap_total - bytes_at("/proc", "meminfo", "SwapFree:");
  FILE *file = fopen("/proc/stat", "re");
  if (!file) return GLIA_OK;
  glia_status_t status = GLIA_OK;
  char line[512];  // the pieces of a longer one hold only digits
  while (status == GLIA_OK && fgets(line, sizeof line, file)) {
    status = glia_host_usage_parse(usage, line);
  }
  (void)fclose(file);
  return status;
}

bool glia_process_usage_parse(glia_process_usage_t *usage, const char *text) {
  const char *space = strrchr(text, ')');  // the name before it may hold anything
  for (int field = STATE; field <= START_TIME; field++) {
    space = space ? strchr(space + 1, ' ') : NULL;
    if (!space) return false;
    uint64_t number = strtoull(space, NULL, 10);
    if (field == STATE) usage->stopped = space[1] == 'T' || space[1] == 't';
    if (field == USER_TIME) usage->user_ticks = number;
    if (field == SYSTEM_TIME) usage->system_ticks = number;
    if (field == START_TIME) usage->start_ticks = number;
  }
  return true;
}

static void read_command(const char *folder, char command[GLIA_COMMAND_BYTES]) {
  char text[GLIA_PROC_BYTES] = {0};
  glia_proc_read(folder, "cmdline", text);
  int length = GLIA_COMMAND_BYTES - 1;
  while (length > 0 && !text[length - 1]) length--;
  for (int i = 0; i < length; i++) command[i] = text[i] ? text[i] : ' ';
  command[length] = '\0';
}

bool glia_process_usage_read(int pid, glia_process_usage_t *out_usage) {
  char folder[32], text[GLIA_PROC_BYTES];
  (void)snprintf(folder, sizeof folder, "/proc/%d", pid);
  read_command(folder, out_usage->command);
  out_usage->resident_bytes = bytes_at(folder, "status", "VmRSS:");
  glia_proc_read(folder, "stat", text);
  if (!glia_process_usage_parse(out_usage, text)) return false;
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  out_usage->age_seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9 -
                           (double)out_usage->start_ticks / (double)sysconf(_SC_CLK_TCK);
  return true;
}
