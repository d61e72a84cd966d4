// Host memory for tensors and programs. The caller holds the lock.
//
// Large blocks come from huge pages that are kept and reused, since faulting fresh pages in would
// cost a large part of a training step. Small ones come from the C heap.
#ifndef GLIA_RUNTIME_HOST_MEMORY_H
#define GLIA_RUNTIME_HOST_MEMORY_H

#include "base/util.h"

// Aligned to a cache line and dirty. NULL, with the sizes in the message, if the host lacks it.
void *glia_host_take(int64_t bytes);
void glia_host_give(void *memory, int64_t bytes);

// Says that what was taken so far has been written to, so that the system counts it as used.
void glia_host_settle(void);

// Returns the memory that is kept for reuse to the system.
void glia_host_trim(void);

#endif
