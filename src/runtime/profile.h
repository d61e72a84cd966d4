// Time per kernel. Each kernel that runs becomes an event, which goes to the table of GLIA_PROFILE
// (profile_table.h), to a trace that the host program collects, or to both. The caller holds the
// lock, except where noted.
//
// A kernel runs long after the call that queued it. So during a trace the queue notes each call's
// *cause*, a number of the host program's, and a program knows from which queued instruction each
// of its own stems. A fused kernel stems from its product if it has one, and else from its last
// operator.
#ifndef GLIA_RUNTIME_PROFILE_H
#define GLIA_RUNTIME_PROFILE_H

#include <stdatomic.h>

#include "runtime/profile_event.h"
#include "runtime/run.h"

enum { GLIA_PROFILE_TABLE = 1, GLIA_PROFILE_TRACE = 2 };
extern _Atomic int glia_profile_outputs;

// These two need no lock.
static inline bool glia_profile_is_on(void) {
  return atomic_load_explicit(&glia_profile_outputs, memory_order_relaxed) != 0;
}

static inline bool glia_profile_is_tracing(void) {
  return atomic_load_explicit(&glia_profile_outputs, memory_order_relaxed) & GLIA_PROFILE_TRACE;
}

void glia_profile_switch(int output, bool on);

// Notes the cause of the addition that the recording has just taken.
void glia_profile_note_addition(glia_recording_t *recording, const glia_addition_t *addition);

// Step `run->next` has run since `start`.
void glia_profile_add_step(const glia_run_t *run, int64_t start);

// This thread has done work outside the queue, from `start` until `end`.
void glia_profile_add_span(const char *kind, const char *name, int device, int64_t start,
                           int64_t end);

// The cause of this thread's next calls. Needs no lock.
void glia_profile_note_cause(uint64_t cause);

// As glia_trace_start and glia_trace_stop of api/profile.h.
void glia_profile_start_trace(int64_t max_events);
glia_trace_t glia_profile_stop_trace(void);

#endif
