// Capture: for a while, one thread's calls are recorded into a graph rather than the queue. That is
// how a graph of torch.compile is lowered once. A thread makes one capture at a time.
#ifndef GLIA_RUNTIME_CAPTURE_H
#define GLIA_RUNTIME_CAPTURE_H

#include "runtime/call_log.h"
#include "runtime/context.h"

typedef struct glia_capture {
  const glia_context_t *context;
  glia_recording_t recording;
  glia_random_state_t random;  // starts at zero
  bool is_traced;              // someone listened to calls when it began, so `log` is kept
  glia_call_log_t log;
} glia_capture_t;

// This thread's capture, or NULL. Needs no lock.
glia_capture_t *glia_capture_current(const glia_context_t *context);

glia_status_t glia_capture_open(glia_context_t *context);
void glia_capture_close(glia_context_t *context);

#endif
