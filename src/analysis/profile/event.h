// What the profiler records. The shim includes this too.
#ifndef GLIA_ANALYSIS_PROFILE_EVENT_H
#define GLIA_ANALYSIS_PROFILE_EVENT_H

#include <stdint.h>

enum { GLIA_LABEL_BYTES = 64 };

typedef struct glia_profile_event {
  char label[GLIA_LABEL_BYTES];  // printable ASCII, without quotes and backslashes
  const char *origin;            // the operator that it came from, or NULL; static
  int64_t start, end;            // nanoseconds; in a finished timeline, since the Unix epoch
  double flops;                  // of a product, or 0
  uint64_t correlation;          // of the call that asked for it, or 0
  int device;
  int thread;  // the system's id of the one that ran it outside the queue; 0 for the queue
} glia_profile_event_t;

typedef struct glia_timeline {
  glia_profile_event_t *events;
  int64_t count, dropped;
} glia_timeline_t;

#endif
