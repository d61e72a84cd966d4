// What a process's control groups, of version 1 or 2, allow it. Each answer is the tightest among
// its group and that group's ancestors, or INT64_MAX if none has a limit.
//
// `membership` is the text of /proc/self/cgroup, or NULL to read that. `root` is where the groups
// are mounted.
#ifndef GLIA_BASE_LINUX_CGROUP_H
#define GLIA_BASE_LINUX_CGROUP_H

#include "base/util.h"

#define GLIA_CGROUP_ROOT "/sys/fs/cgroup"

// The quota in CPUs, rounded up.
int64_t glia_cgroup_cpus(const char *membership, const char *root);

// The bytes left below the limit. Cached files count as free, since the kernel drops them first.
int64_t glia_cgroup_memory_left(const char *membership, const char *root);

#endif
