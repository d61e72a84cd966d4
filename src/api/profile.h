// The private API for profilers: a timeline of the kernels that run, and the blocks of memory that
// tensors take up. In a forked child that may not use the device, a timeline is empty and there are
// no blocks.
#ifndef GLIA_API_PROFILE_H
#define GLIA_API_PROFILE_H

#include <stdbool.h>

#include "analysis/profile/event.h"
#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Kernels ----

// Records the kernels of the calls that are made from now on, as they run.
GLIA_API void glia_profile_start(int64_t max_events);

// The events are the caller's, until glia_timeline_release.
GLIA_API glia_timeline_t glia_profile_stop(void);
GLIA_API void glia_timeline_release(glia_timeline_t *timeline);

// Gives the kernels of this thread's next calls a number of the caller's. Takes no lock.
GLIA_API void glia_profile_correlate(uint64_t correlation);

// Whether kernels are being timed, for a timeline or for GLIA_PROFILE. Takes no lock.
GLIA_API bool glia_profile_is_on(void);

// ---- Memory ----

typedef struct glia_block {
  int64_t requested_bytes, bytes;  // before and after the allocator's rounding
  int64_t device_allocated, device_reserved;
  int device;
  bool is_small;  // its pool
} glia_block_t;

// False unless the buffer is live and takes up some of a device's memory.
GLIA_API bool glia_buffer_block(int32_t buffer, glia_block_t *out_block);

// Every buffer's handle is less.
GLIA_API int32_t glia_buffer_limit(void);

// Whether this thread is in a callback of the runtime, and so must not wait for another thread.
GLIA_API bool glia_is_calling_back(void);

#ifdef __cplusplus
}
#endif

#endif
