// The runtime's side of `glia check`: it follows calls, buffers and programs into the journal
// (analysis/check/journal.h). Every hook is called only `if (glia_watching)`, with the lock held.
#ifndef GLIA_RUNTIME_WATCH_H
#define GLIA_RUNTIME_WATCH_H

#include "analysis/check/calls.h"
#include "runtime/executables.h"

extern bool glia_watching;

// ---- Calls (watch.c) ----

// What a thread is calling, or called last.
typedef struct glia_caller {
  glia_site_t site;
  const char *name;  // lasts for ever
} glia_caller_t;

extern _Thread_local glia_caller_t glia_caller;

glia_runs_t glia_watch_call_begins(const glia_seen_call_t *call);
void glia_watch_call_ends(const glia_seen_call_t *call, glia_runs_t runs);
void glia_watch_collective(const glia_seen_call_t *call, const glia_seen_collective_t *collective);

// ---- Memory (watch_memory.c) ----

void glia_watch_buffer_made(int32_t handle);
void glia_watch_buffer_freed(int32_t handle);

// Memory that Trainium needs and Glia does not: for a moment, or for as long as a buffer lives.
void glia_watch_memory_passes(int device, int64_t bytes, const char *name);
void glia_watch_memory_stays(int32_t handle, int64_t bytes, const char *name);

// ---- Integers (watch_integers.c) ----

// Looks at the integers among some of a call's tensors, now or once they have been computed.
void glia_watch_integers(const glia_seen_call_t *call, int begin, int end,
                         glia_integer_limit_t limit);

// After a call that computes nothing, such as torch.empty. Its new integers will read as 0, and not
// as whatever their memory last held, which could pass for a large value.
void glia_watch_integers_unset(const glia_seen_call_t *call);

// A reducing collective may sum small integers to a large one. The result is looked at once it must
// have arrived: when a call uses it, or when the program waits with no call in between.
void glia_watch_sums_begin(const glia_seen_call_t *call);
void glia_watch_sums_used(const glia_seen_call_t *call);
void glia_watch_sums_awaited(void);
void glia_watch_sums_freed(int32_t handle);

// Whether the addition overwrites integers that are still to be looked at; if asked, forgets them.
bool glia_watch_integers_are_overwritten(const glia_addition_t *addition, bool forget);

// After a program has run.
void glia_watch_integers_computed(void);

// ---- The queue (watch_nan.c) ----

// Whether what is waiting should run before the addition joins it.
bool glia_watch_wants_run(const glia_recording_t *waiting, const glia_addition_t *addition);

void glia_watch_adding(const glia_recording_t *waiting, const glia_addition_t *addition);
void glia_watch_run_begins(const glia_recording_t *running, bool lazy);
void glia_watch_run_ended(glia_recording_t *running, const glia_executable_t *executable);

// The memory of a buffer whose values are there to be read, or NULL.
const char *glia_watch_settled(int32_t handle);

// After a call that may have run at once, outside the queue.
void glia_watch_nan_in_call(const glia_seen_call_t *call);

#endif
