// What the profiler records. The shim includes this too.
#ifndef GLIA_ANALYSIS_PROFILE_EVENT_H
#define GLIA_ANALYSIS_PROFILE_EVENT_H

#include <stdbool.h>
#include <stdint.h>

// ---- Kernels ----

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

// ---- Memory ----

typedef struct glia_block {
  int64_t requested_bytes, bytes;  // before and after the allocator's rounding
  int64_t device_allocated, device_reserved;
  int device;
  bool is_small;  // its pool
} glia_block_t;

// The start of the caller's own record of a stack of calls. The history counts the references to
// it, and calls `destroy` with the context's lock held.
typedef struct glia_stack {
  void (*destroy)(struct glia_stack *stack);
  int64_t references;
} glia_stack_t;

// Which entries keep their stack. Each value includes those before it.
typedef enum glia_history_stacks {
  GLIA_STACKS_NONE,
  GLIA_STACKS_OF_LIVE,
  GLIA_STACKS_OF_ALLOCATIONS,
  GLIA_STACKS_OF_ALL,
} glia_history_stacks_t;

typedef enum glia_history_action {
  GLIA_HISTORY_LIVE,
  GLIA_HISTORY_ALLOCATED,
  GLIA_HISTORY_FREED,
} glia_history_action_t;

typedef struct glia_history_entry {
  glia_history_action_t action;
  int32_t buffer;
  glia_block_t block;
  int64_t microseconds;  // since the Unix epoch; 0 for a live buffer
  glia_stack_t *stack;   // or NULL
} glia_history_entry_t;

typedef struct glia_snapshot {
  glia_history_entry_t *items;
  int64_t count, capacity;
} glia_snapshot_t;

#endif
