#include "runtime/headroom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"

// The number after `key` at the start of a line of the file, or -1. An empty key takes the first.
static int64_t read_number(const char *path, const char *key) {
  FILE *file = fopen(path, "re");
  if (!file) return -1;
  int64_t number = -1;
  for (char line[256]; number < 0 && fgets(line, sizeof line, file);) {
    char *end, *start = line + strlen(key);
    if (strncmp(line, key, strlen(key)) != 0) continue;
    int64_t found = strtoll(start, &end, 10);
    if (end != start) number = found;
  }
  (void)fclose(file);
  return number;
}

int64_t glia_headroom(void) {
  int64_t room = INT64_MAX, available = read_number("/proc/meminfo", "MemAvailable:");
  if (available >= 0)
    room = 1024 * (available + glia_max(0, read_number("/proc/meminfo", "SwapFree:")));
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)INT64_MAX) {
    room = glia_min(room,
                    (int64_t)limit.rlim_cur - 1024 * read_number("/proc/self/status", "VmSize:"));
  }
  return room;
}
