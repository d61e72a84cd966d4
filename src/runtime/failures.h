// Errors in queued work, and which threads hear of them. The caller holds the lock.
//
// Any thread may run the queue, so the one that meets a failure is often not the one that asked for
// the work. Each thread therefore has an inbox, which keeps the first failure of its own work until
// its next read. A thread also gets another's failure when it uses a tensor whose update was
// skipped, and when nobody else is left to hear of it.
#ifndef GLIA_RUNTIME_FAILURES_H
#define GLIA_RUNTIME_FAILURES_H

#include "base/status.h"
#include "base/util.h"

typedef struct glia_inbox glia_inbox_t;

// Shared by the inboxes that hold it and the buffers that it damaged.
typedef struct glia_failure {
  int holds;
  glia_status_t status;
  int64_t number;             // later failures have larger ones
  const glia_inbox_t *owner;  // the first that it was posted to; only ever compared
  bool raised, raised_in_owner;
  char message[GLIA_MESSAGE_BYTES];
} glia_failure_t;

// Takes this thread's message. Never NULL, and held once.
glia_failure_t *glia_failure_create(glia_status_t status);

// Makes `*slot` hold `failure`, and lets go of what it held. Either may be NULL.
void glia_failure_assign(glia_failure_t **slot, glia_failure_t *failure);

// This thread's. Never NULL, and valid after the thread's end until glia_inboxes_sweep.
glia_inbox_t *glia_inbox_current(void);

// The work of the inbox's thread failed, or was skipped.
void glia_inbox_post(glia_inbox_t *inbox, glia_failure_t *failure);

// The inbox's thread uses a tensor that missed an update. Nothing is posted if it has had an error
// since, or if the thread that asked for the update knows.
void glia_inbox_warn(glia_inbox_t *inbox, glia_failure_t *missed);

// Whether `failure` waits in this thread's inbox.
bool glia_inbox_holds(const glia_failure_t *failure);

// Returns this thread's failure and forgets it. If it has none, returns one that has been raised
// nowhere and whose thread has ended, or with `of_any_thread` may still be running.
glia_status_t glia_inbox_report(bool of_any_thread);

// Frees what ended threads no longer need. No recording may name an inbox.
void glia_inboxes_sweep(void);

#endif
