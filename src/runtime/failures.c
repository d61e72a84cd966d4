#include "runtime/failures.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"

struct glia_inbox {
  glia_inbox_t *next;
  glia_failure_t *failure;
  int64_t heard;      // the number of the latest failure, when its thread last had one raised
  atomic_bool ended;  // set without the lock, so that a thread's end never waits for the queue
};

static int64_t failure_count;
static glia_inbox_t shared_inbox;  // of the threads for which there was no memory
static glia_inbox_t *inboxes = &shared_inbox;
static _Thread_local glia_inbox_t *own_inbox;

glia_failure_t *glia_failure_create(glia_status_t status) {
  static glia_failure_t last_resort = {
      .holds = 1, .status = GLIA_OUT_OF_MEMORY, .message = "the host is out of memory"};
  glia_failure_t made = {.holds = 1, .status = status, .number = ++failure_count};
  (void)snprintf(made.message, sizeof made.message, "%s", glia_message());
  glia_failure_t *failure = glia_alloc(sizeof *failure);
  if (!failure) {
    last_resort.holds++;
    return &last_resort;
  }
  *failure = made;
  return failure;
}

void glia_failure_assign(glia_failure_t **slot, glia_failure_t *failure) {
  if (failure) failure->holds++;
  if (*slot && --(*slot)->holds == 0) glia_free(*slot);
  *slot = failure;
}

static void note_thread_end(void *inbox) {
  own_inbox = NULL;
  atomic_store(&((glia_inbox_t *)inbox)->ended, true);
}

glia_inbox_t *glia_inbox_current(void) {
  static pthread_key_t key;
  static bool has_key;
  if (own_inbox) return own_inbox;
  has_key = has_key || pthread_key_create(&key, note_thread_end) == 0;
  glia_inbox_t *inbox = has_key ? glia_alloc(sizeof *inbox) : NULL;
  if (!inbox || pthread_setspecific(key, inbox) != 0) {
    glia_free(inbox);
    return own_inbox = &shared_inbox;
  }
  inbox->next = inboxes;
  return own_inbox = inboxes = inbox;
}

static bool holds_unraised(const glia_inbox_t *inbox) {
  return inbox->failure && !inbox->failure->raised;
}

void glia_inbox_post(glia_inbox_t *inbox, glia_failure_t *failure) {
  if (!failure->owner) failure->owner = inbox;
  // A thread that never reads keeps its failure after another has raised it. That must not hide the
  // next one.
  if (!inbox->failure || (!holds_unraised(inbox) && !failure->raised)) {
    glia_failure_assign(&inbox->failure, failure);
  }
}

void glia_inbox_warn(glia_inbox_t *inbox, glia_failure_t *missed) {
  if (missed && !missed->raised_in_owner && missed->number > inbox->heard) {
    glia_inbox_post(inbox, missed);
  }
}

bool glia_inbox_holds(const glia_failure_t *failure) {
  return glia_inbox_current()->failure == failure;
}

glia_status_t glia_inbox_report(bool of_any_thread) {
  glia_inbox_t *own = glia_inbox_current();
  glia_failure_t *failure = own->failure;
  for (const glia_inbox_t *other = inboxes; other && !failure; other = other->next) {
    if (holds_unraised(other) && (of_any_thread || atomic_load(&other->ended)))
      failure = other->failure;
  }
  if (!failure) return GLIA_OK;
  failure->raised = true;
  failure->raised_in_owner |= failure->owner == own;
  own->heard = failure_count;
  glia_status_t status = glia_fail(failure->status, "%s", failure->message);
  glia_failure_assign(&own->failure, NULL);
  return status;
}

void glia_inboxes_sweep(void) {
  for (glia_inbox_t **link = &inboxes; *link;) {
    glia_inbox_t *inbox = *link;
    if (!atomic_load(&inbox->ended) || holds_unraised(inbox)) {
      link = &inbox->next;
      continue;
    }
    *link = inbox->next;
    glia_failure_assign(&inbox->failure, NULL);
    glia_free(inbox);
  }
}
