// A container usually sees all of its host's CPUs and may use only a few. More threads than its
// quota would be throttled in turn, each stalling the others at every barrier.
#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef GLIA_TEAM_PTHREADS
#include <omp.h>
#endif

#include "base/settings.h"
#include "base/team.h"

enum { MAX_CPUS = 8192 };

static int64_t affinity_count(void) {
#ifndef GLIA_TEAM_PTHREADS
  // Under OMP_PROC_BIND this thread has been bound to one place, and only OpenMP knows the rest.
  if (omp_get_num_places() > 0) return omp_get_num_procs();
#endif
  cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof sets, sets);
}

// Leaves `text` empty if the file cannot be read.
static void read_file(const char *folder, const char *name, char *text, size_t capacity) {
  char path[PATH_MAX];
  text[0] = '\0';
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
  FILE *file = fopen(path, "re");
  if (!file) return;
  text[fread(text, 1, capacity - 1, file)] = '\0';
  (void)fclose(file);
}

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file, and version 1 has a file for each, with
// -1 for no quota.
static int64_t quota_of_folder(const char *folder, bool version_2) {
  char text[64], *rest;
  read_file(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
  int64_t quota = strtoll(text, &rest, 10);
  if (!version_2) read_file(folder, "cpu.cfs_period_us", text, sizeof text);
  int64_t period = strtoll(version_2 ? rest : text, NULL, 10);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

static int64_t tighter(int64_t a, int64_t b) {
  return a == 0 || b == 0 ? glia_max(a, b) : glia_min(a, b);
}

// Goes up to the mount point, which is all that a container may see of the path.
static int64_t quota_of_group(const char *root, bool version_2, const char *path, int length) {
  char folder[PATH_MAX];
  const char *mount = version_2 ? "" : "/cpu";
  if (snprintf(folder, sizeof folder, "%s%s%.*s", root, mount, length, path) >= PATH_MAX) return 0;
  char *group = folder + strlen(root) + strlen(mount);
  int64_t quota = quota_of_folder(folder, version_2);
  for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
    *slash = '\0';
    quota = tighter(quota, quota_of_folder(folder, version_2));
  }
  return quota;
}

// Whether a list that is separated by commas and ended by a colon holds "cpu".
static bool lists_cpu(const char *controllers) {
  for (;;) {
    size_t length = strcspn(controllers, ",:");
    if (length == 3 && strncmp(controllers, "cpu", length) == 0) return true;
    if (controllers[length] != ',') return false;
    controllers += length + 1;
  }
}

// Each line is "ID:CONTROLLERS:PATH". The line of version 2 names no controllers.
int64_t glia_cpus_cgroup_quota(const char *membership, const char *root) {
  int64_t quota = 0;
  for (const char *line = membership; *line;) {
    const char *end = line + strcspn(line, "\n");
    const char *first = memchr(line, ':', (size_t)(end - line));
    const char *second = first ? memchr(first + 1, ':', (size_t)(end - first - 1)) : NULL;
    if (second && (second == first + 1 || lists_cpu(first + 1))) {
      int length = (int)(end - second - 1);
      quota = tighter(quota, quota_of_group(root, second == first + 1, second + 1, length));
    }
    line = *end ? end + 1 : end;
  }
  return quota;
}

glia_status_t glia_cpus_thread_count(int *out_threads) {
  int64_t threads = 0, ranks = 1;
  GLIA_TRY(glia_setting_integer("GLIA_THREADS", 1, GLIA_MAX_THREADS, &threads));
  if (threads == 0) {
    GLIA_TRY(glia_setting_integer("LOCAL_WORLD_SIZE", 1, INT_MAX, &ranks));
    char membership[8192];
    read_file("/proc/self", "cgroup", membership, sizeof membership);
    int64_t cpus = tighter(affinity_count(), glia_cpus_cgroup_quota(membership, "/sys/fs/cgroup"));
    threads = glia_max(1, glia_min(cpus / ranks, GLIA_MAX_THREADS));
  }
  *out_threads = (int)threads;
  return GLIA_OK;
}
