#include "base/linux/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/linux/proc.h"

typedef struct controller {
  const char *name;
  // What one group allows, or INT64_MAX.
  int64_t (*read_version_1)(const char *folder);
  int64_t (*read_version_2)(const char *folder);
} controller_t;

static int64_t cpus_of(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

static int64_t cpus_1(const char *folder) {
  return cpus_of(glia_proc_number(folder, "cpu.cfs_quota_us", ""),
                 glia_proc_number(folder, "cpu.cfs_period_us", ""));
}

// The file holds "QUOTA PERIOD" or "max PERIOD".
static int64_t cpus_2(const char *folder) {
  char text[GLIA_PROC_BYTES], *rest;
  glia_proc_read(folder, "cpu.max", text);
  int64_t quota = strtoll(text, &rest, 10);
  return cpus_of(quota, strtoll(rest, NULL, 10));
}

static int64_t memory_left(const char *folder, const char *limit_file, const char *usage_file,
                           const char *active_key, const char *inactive_key) {
  int64_t limit = glia_proc_number(folder, limit_file, "");
  if (limit < 0 || limit > INT64_MAX / 2) return INT64_MAX;  // version 1's "none" is nearly 2^63
  int64_t cached = glia_max(0, glia_proc_number(folder, "memory.stat", active_key)) +
                   glia_max(0, glia_proc_number(folder, "memory.stat", inactive_key));
  return glia_max(0, limit - glia_max(0, glia_proc_number(folder, usage_file, "") - cached));
}

static int64_t memory_1(const char *folder) {
  return memory_left(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
                     "total_inactive_file ");
}

static int64_t memory_2(const char *folder) {
  return memory_left(folder, "memory.max", "memory.current", "active_file ", "inactive_file ");
}

// Goes up to the mount point, which is all that a container may see of the path.
static int64_t least_on_path(const char *root, const char *mount, const char *path, int length,
                             int64_t (*read)(const char *folder)) {
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s/%s%.*s", root, mount, length, path) >= PATH_MAX) {
    return INT64_MAX;
  }
  char *group = folder + strlen(root) + 1 + strlen(mount);
  int64_t least = read(folder);
  for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
    *slash = '\0';
    least = glia_min(least, read(folder));
  }
  return least;
}

// `names` is separated by commas and ended by a colon.
static bool lists(const char *names, const char *name) {
  for (;;) {
    size_t length = strcspn(names, ",:");
    if (length == strlen(name) && strncmp(names, name, length) == 0) return true;
    if (names[length] != ',') return false;
    names += length + 1;
  }
}

// Each line is "ID:CONTROLLERS:PATH". The line of version 2 names no controllers.
static int64_t least_allowed(const char *membership, const char *root, controller_t controller) {
  char own[GLIA_PROC_BYTES];
  if (!membership) glia_proc_read("/proc/self", "cgroup", own);
  int64_t least = INT64_MAX;
  for (const char *line = membership ? membership : own; *line;) {
    const char *end = line + strcspn(line, "\n");
    const char *names = memchr(line, ':', (size_t)(end - line));
    const char *path = names ? memchr(names + 1, ':', (size_t)(end - names - 1)) : NULL;
    line = *end ? end + 1 : end;
    if (!path) continue;
    int length = (int)(end - path - 1);
    if (path == names + 1) {
      least = glia_min(least, least_on_path(root, "", path + 1, length, controller.read_version_2));
    } else if (lists(names + 1, controller.name)) {
      least = glia_min(
          least, least_on_path(root, controller.name, path + 1, length, controller.read_version_1));
    }
  }
  return least;
}

int64_t glia_cgroup_cpus(const char *membership, const char *root) {
  return least_allowed(membership, root, (controller_t){"cpu", cpus_1, cpus_2});
}

int64_t glia_cgroup_memory_left(const char *membership, const char *root) {
  return least_allowed(membership, root, (controller_t){"memory", memory_1, memory_2});
}
