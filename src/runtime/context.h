// A context: one emulated machine, with all the state that running a program needs. Contexts share
// nothing, so each may be used by other threads at the same time. The API has one for the process.
//
// Whoever calls a function of runtime/, or of a layer below it on a part of the context, holds the
// context's lock, except where noted.
#ifndef GLIA_RUNTIME_CONTEXT_H
#define GLIA_RUNTIME_CONTEXT_H

#include "cache/memory_cache.h"
#include "runtime/call.h"
#include "runtime/config.h"
#include "runtime/lazy.h"
#include "runtime/lock.h"
#include "runtime/queue.h"

typedef struct glia_context {
  glia_lock_t lock;
  glia_config_t config;
  glia_trace_t trace;  // has the list of observers
  glia_memory_t memory;
  glia_executor_t executor;
  glia_memory_cache_t programs;
  glia_queue_t queue;
  glia_lazy_t lazy;
  int64_t linked_buffers;  // in all families (runtime/mirrors.h)
  glia_call_scratch_t call;
} glia_context_t;

// These two need no lock. `context` must be zero, and stays where it is until it is released.
void glia_context_init(glia_context_t *context);

// Drops queued work, and frees the buffers that are left. Its compiled graphs must have been
// destroyed, and no other thread may still use it.
void glia_context_release(glia_context_t *context);

// Gives it settings, which it needs before any work is queued. It forgets its programs, which were
// planned for the old ones, so the queue must be empty.
void glia_context_configure(glia_context_t *context, const glia_config_t *config);

#endif
