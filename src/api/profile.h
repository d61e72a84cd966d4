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

// False unless the buffer is live and takes up some of a device's memory.
GLIA_API bool glia_buffer_block(int32_t buffer, glia_block_t *out_block);

// Starts to record a device's history, or changes how, keeping the entries that fit. A negative
// `max_entries` stops, and forgets. `out_is_on` tells whether any device is being recorded.
GLIA_API glia_status_t glia_memory_history_set(int device, glia_history_stacks_t stacks,
                                               int64_t max_entries, bool *out_is_on);

// Whether such an entry would keep a stack, which takes time to gather.
GLIA_API bool glia_memory_history_wants_stack(const glia_history_entry_t *entry);

// Gives the entry its time, and takes over its stack. For lack of memory it may be left out.
GLIA_API void glia_memory_history_add(const glia_history_entry_t *entry);

// The live buffers of every device, and then each device's history, the oldest entry first. Release
// it even after a failure.
GLIA_API glia_status_t glia_snapshot_take(glia_snapshot_t *out_snapshot);
GLIA_API void glia_snapshot_release(glia_snapshot_t *snapshot);

// Whether this thread is in a callback of the runtime, and so must not wait for another thread.
GLIA_API bool glia_is_calling_back(void);

#ifdef __cplusplus
}
#endif

#endif
