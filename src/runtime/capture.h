// Capture: for a while, one thread's calls are recorded into a graph rather than the queue. That is
// how a graph of torch.compile is lowered once. The caller holds the lock.
#ifndef GLIA_RUNTIME_CAPTURE_H
#define GLIA_RUNTIME_CAPTURE_H

#include "lower/value.h"
#include "runtime/recording.h"

typedef struct glia_capture {
  glia_recording_t recording;
  glia_random_state_t random;  // starts at zero
} glia_capture_t;

// This thread's capture, or NULL.
glia_capture_t *glia_capture_current(void);

glia_status_t glia_capture_open(void);
void glia_capture_close(void);

#endif
