// One call of an operator, from its arguments' handles to recorded instructions and new buffers.
#ifndef GLIA_RUNTIME_CALL_H
#define GLIA_RUNTIME_CALL_H

#include "base/status.h"
#include "lower/value.h"
#include "runtime/host_call.h"

// As glia_queue_call (api/private.h). It goes to this thread's capture if there is one, otherwise
// to the queue. The caller holds the lock.
glia_status_t glia_call_record(int device, glia_call_t *call);

// The same for glia_queue_host_call (api/graphs.h). The views name buffers by handle.
glia_status_t glia_call_record_host(glia_host_call_t *call, const glia_view_t *views,
                                    int output_count, int view_count, bool lazy);

#endif
