// Records the two kinds of call that are not lowered, and become one instruction each: a call back
// into the framework, and a launch of an NKI kernel.
#ifndef GLIA_RUNTIME_OPAQUE_H
#define GLIA_RUNTIME_OPAQUE_H

#include "runtime/context.h"

// As glia_queue_host_call (api/graphs.h). The views name buffers by handle.
glia_status_t glia_opaque_host_call(glia_context_t *context, glia_host_call_t *call,
                                    const glia_view_t *views, int output_count, int view_count,
                                    bool lazy);

// Queues a launch (executor/nki_launches.h) on the device addresses of its tensors.
glia_status_t glia_opaque_nki_launch(glia_context_t *context, int64_t launch,
                                     const void *const *addresses, bool lazy);

// Destroys the retired launches, unless the queue may still hold one.
void glia_opaque_sweep_launches(glia_context_t *context);

#endif
