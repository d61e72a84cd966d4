// One call, from its arguments' handles to recorded instructions and new buffers. It goes to this
// thread's capture if there is one, and otherwise to the queue.
#ifndef GLIA_RUNTIME_CALL_H
#define GLIA_RUNTIME_CALL_H

#include "executor/recording.h"
#include "lower/call.h"

struct glia_context;

// Lowering knows buffers by their numbers in its graph, and the caller by their handles. A call's
// views are renumbered in place, and afterwards put back.
typedef struct glia_renumbered {
  glia_view_t *view;
  int32_t handle;
} glia_renumbered_t;

// Kept from one call to the next. Zero is empty.
typedef struct glia_call_scratch {
  GLIA_ARRAY(glia_renumbered_t) arguments;
  glia_handle_list_t buffers;  // of the graph
} glia_call_scratch_t;

void glia_call_scratch_release(glia_call_scratch_t *scratch);

// As glia_queue_call (api/private.h).
glia_status_t glia_call_record(struct glia_context *context, int device, glia_call_t *call);

// Adds a graph in which every buffer has its handle.
glia_status_t glia_call_add(struct glia_context *context, const glia_addition_t *addition);

#endif
