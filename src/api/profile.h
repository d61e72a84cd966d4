// The private API for profilers: a trace of the kernels that run (runtime/profile.h), and the
// blocks of memory that tensors take up. In a forked child that may not use the device, a trace is
// empty and there are no blocks.
#ifndef GLIA_API_PROFILE_H
#define GLIA_API_PROFILE_H

#include <stdbool.h>

#include "glia/glia.h"
#include "runtime/profile_event.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Kernels ----

// Records the kernels of the calls that are made from now on, as they run.
GLIA_API void glia_trace_start(int64_t max_events);

// The events are the caller's, until glia_trace_release.
GLIA_API glia_trace_t glia_trace_stop(void);
GLIA_API void glia_trace_release(glia_trace_t *trace);

// Names the cause of the work that this thread asks for next.
GLIA_API void glia_trace_set_cause(uint64_t cause);

// These go around device work that runs outside the queue. The first gives 0 if nothing is
// profiling, and the second then does nothing.
GLIA_API int64_t glia_span_begin(void);
GLIA_API void glia_span_end(int64_t begin, const char *kind, const char *name, int device);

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
