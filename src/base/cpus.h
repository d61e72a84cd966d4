// How many threads this process should compute with.
#ifndef GLIA_BASE_CPUS_H
#define GLIA_BASE_CPUS_H

#include "base/status.h"

// GLIA_THREADS if set. Otherwise the CPUs that affinity and the cgroup's quota allow, shared evenly
// among the ranks of this host (LOCAL_WORLD_SIZE), and at least 1. OMP_NUM_THREADS has no say.
glia_status_t glia_cpus_thread_count(int *out_threads);

#endif
