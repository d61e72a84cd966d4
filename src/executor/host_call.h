// A host call: a call back into the framework, for what a graph holds and Glia has no kernel for.
// The front end makes one, and the recordings and compiled graphs that name it keep it alive.
#ifndef GLIA_EXECUTOR_HOST_CALL_H
#define GLIA_EXECUTOR_HOST_CALL_H

#include <stddef.h>

#include "glia/glia.h"
#include "graph/view.h"

// Both functions are called with the queue's lock held, on whichever thread runs the queue.
typedef struct glia_host_call {
  const char *name;
  // `memory[k]` is where the buffer of view k starts; views of one buffer have the same `buffer`,
  // which is no handle. A failure, with its cause in `message`, is handled like an error in the
  // data. One that waits for other ranks returns GLIA_PAUSED now and then, and is run again on the
  // same memory.
  glia_status_t (*run)(const struct glia_host_call *call, const glia_view_t *views,
                       void *const *memory, int output_count, char *message, size_t message_bytes);
  void (*release)(struct glia_host_call *call);
  bool communicates;  // other ranks wait for it
  int holds;          // the runtime's; starts at 0
} glia_host_call_t;

static inline void glia_host_call_drop(glia_host_call_t *call) {
  if (--call->holds == 0) call->release(call);
}

#endif
