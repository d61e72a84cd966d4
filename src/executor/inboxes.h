// Errors in queued work, and which threads hear of them.
//
// Any thread may run the queue, so the one that meets a failure is often not the one that asked for
// the work. Each thread therefore has an inbox, which keeps the first failure of its own work until
// its next read. A thread also gets another's failure when it uses a tensor whose update was
// skipped, and when nobody else is left to hear of it.
#ifndef GLIA_EXECUTOR_INBOXES_H
#define GLIA_EXECUTOR_INBOXES_H

#include <pthread.h>
#include <stdatomic.h>

#include "memory/failure.h"

typedef struct glia_inbox {
  struct glia_inbox *next;
  glia_failure_t *failure;
  int64_t heard;      // the number of the latest failure, when its thread last had one raised
  atomic_bool ended;  // set without the lock, so that a thread's end never waits for the queue
} glia_inbox_t;

// Those of one context.
typedef struct glia_inboxes {
  pthread_key_t key;  // of each thread's own
  bool has_key;
  int64_t failure_count;
  glia_inbox_t shared;         // of the threads for which there was no memory; heads the list
  glia_failure_t last_resort;  // stands for a failure for which there was no memory
} glia_inboxes_t;

// `inboxes` must be zero.
void glia_inboxes_init(glia_inboxes_t *inboxes);

// No thread that has an inbox may be in the middle of ending.
void glia_inboxes_release(glia_inboxes_t *inboxes);

// Takes this thread's message. Never NULL, and held once.
glia_failure_t *glia_failure_create(glia_inboxes_t *inboxes, glia_status_t status);

// This thread's. Never NULL, and valid after the thread's end until glia_inboxes_sweep.
glia_inbox_t *glia_inboxes_own(glia_inboxes_t *inboxes);

// The work of the inbox's thread failed, or was skipped.
void glia_inbox_post(glia_inbox_t *inbox, glia_failure_t *failure);

// The inbox's thread uses a tensor that missed an update. Nothing is posted if it has had an error
// since, or if the thread that asked for the update knows.
void glia_inbox_warn(glia_inbox_t *inbox, glia_failure_t *missed);

// Returns this thread's failure and forgets it. If it has none, returns one that has been raised
// nowhere and whose thread has ended, or with `of_any_thread` may still be running.
glia_status_t glia_inboxes_report(glia_inboxes_t *inboxes, bool of_any_thread);

// The same, for a thread that has waited for all work. A thread of a pool may neither read nor end,
// so the main thread answers for the others.
glia_status_t glia_inboxes_report_at_finish(glia_inboxes_t *inboxes);

// Frees what ended threads no longer need. No recording may name an inbox.
void glia_inboxes_sweep(glia_inboxes_t *inboxes);

#endif
