// How many threads this process should compute with.
#ifndef GLIA_BASE_CPUS_H
#define GLIA_BASE_CPUS_H

#include "base/status.h"
#include "base/util.h"

// GLIA_THREADS if set. Otherwise the CPUs that affinity and the cgroup's quota allow, shared evenly
// among the ranks of this host (LOCAL_WORLD_SIZE), and at least 1. OMP_NUM_THREADS has no say.
glia_status_t glia_cpus_thread_count(int *out_threads);

// The CPUs, rounded up, that the tightest quota of a cgroup and its ancestors allows, or 0 if none
// has one. `membership` is the text of /proc/self/cgroup, and `root` where cgroups are mounted.
int64_t glia_cpus_cgroup_quota(const char *membership, const char *root);

#endif
