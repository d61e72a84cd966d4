// The trace of a compiled graph. Its calls are made once, while it is captured, and it runs many
// times. So the capture logs their events, and each run replays those to the observers, who then
// hear what they would of eager code: each call, and its tensors coming and going.
//
// In a log, buffers have their numbers in the capture's recording, and sites are those of nodes,
// which each run completes with glia_caller's. Zero is an empty log.
#ifndef GLIA_RUNTIME_CALL_LOG_H
#define GLIA_RUNTIME_CALL_LOG_H

#include "executor/recording.h"

typedef struct glia_logged_event {
  glia_event_t event;
  int32_t buffer;                  // for an event of a buffer
  const glia_traced_call_t *call;  // for one of a call
} glia_logged_event_t;

typedef struct glia_call_log {
  GLIA_ARRAY(glia_logged_event_t) events;
  GLIA_ARRAY(glia_attribution_t) attributions;  // by the recording's instructions
  glia_arena_t arena;
  bool out_of_memory;  // then it is incomplete
} glia_call_log_t;

// Both take handles, and give each a number in the recording.
void glia_call_log_buffer(glia_call_log_t *log, glia_recording_t *recording, glia_event_t event,
                          int32_t handle);
void glia_call_log_call(glia_call_log_t *log, glia_recording_t *recording, glia_event_t event,
                        const glia_traced_call_t *call);

// Replays the log for a run that the queue has just taken. Every buffer that the log makes has a
// handle in `run`. Each is announced in its turn, and a temporary is also withdrawn.
//
// All the graph's work is queued by then. So an observer that waits for the values of an input
// that the graph updates gets the new ones, even for a call before the update.
void glia_call_log_replay(const glia_call_log_t *log, glia_memory_t *memory,
                          const glia_addition_t *run);

void glia_call_log_release(glia_call_log_t *log);

#endif
