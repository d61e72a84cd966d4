#include "executor/inboxes.h"

#include <stdio.h>

#include "base/linux/thread.h"

static void note_thread_end(void *inbox) {
  atomic_store(&((glia_inbox_t *)inbox)->ended, true);
}

void glia_inboxes_init(glia_inboxes_t *inboxes) {
  inboxes->has_key = pthread_key_create(&inboxes->key, note_thread_end) == 0;
  inboxes->last_resort = (glia_failure_t){
      .holds = 1, .status = GLIA_OUT_OF_MEMORY, .message = "the host is out of memory"};
}

static void remove_inbox(glia_inbox_t **link) {
  glia_inbox_t *inbox = *link;
  *link = inbox->next;
  glia_failure_assign(&inbox->failure, NULL);
  glia_free(inbox);
}

void glia_inboxes_release(glia_inboxes_t *inboxes) {
  if (inboxes->has_key) pthread_key_delete(inboxes->key);
  while (inboxes->shared.next) remove_inbox(&inboxes->shared.next);
  glia_failure_assign(&inboxes->shared.failure, NULL);
}

glia_failure_t *glia_failure_create(glia_inboxes_t *inboxes, glia_status_t status) {
  glia_failure_t made = {.holds = 1, .status = status, .number = ++inboxes->failure_count};
  (void)snprintf(made.message, sizeof made.message, "%s", glia_message());
  glia_failure_t *failure = glia_alloc(sizeof *failure);
  if (!failure) {
    inboxes->last_resort.holds++;
    return &inboxes->last_resort;
  }
  *failure = made;
  return failure;
}

glia_inbox_t *glia_inboxes_own(glia_inboxes_t *inboxes) {
  if (!inboxes->has_key) return &inboxes->shared;
  glia_inbox_t *inbox = pthread_getspecific(inboxes->key);
  if (inbox) return inbox;
  inbox = glia_alloc(sizeof *inbox);
  if (!inbox || pthread_setspecific(inboxes->key, inbox) != 0) {
    glia_free(inbox);
    return &inboxes->shared;
  }
  inbox->next = inboxes->shared.next;
  return inboxes->shared.next = inbox;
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

glia_status_t glia_inboxes_report(glia_inboxes_t *inboxes, bool of_any_thread) {
  glia_inbox_t *own = glia_inboxes_own(inboxes);
  // A thread that had no memory for an inbox of its own left its failure in the shared one.
  glia_failure_t *failure = own->failure;
  for (const glia_inbox_t *other = &inboxes->shared; other && !failure; other = other->next) {
    bool is_unattended = other == &inboxes->shared || atomic_load(&other->ended);
    if (holds_unraised(other) && (of_any_thread || is_unattended)) failure = other->failure;
  }
  if (!failure) return GLIA_OK;
  failure->raised = true;
  failure->raised_in_owner |= failure->owner == own;
  own->heard = inboxes->failure_count;
  glia_status_t status = glia_fail(failure->status, "%s", failure->message);
  glia_failure_assign(&own->failure, NULL);
  return status;
}

glia_status_t glia_inboxes_report_at_finish(glia_inboxes_t *inboxes) {
  // Finding out which thread this is takes two system calls.
  return glia_inboxes_report(inboxes, inboxes->failure_count > 0 && glia_thread_is_main());
}

void glia_inboxes_sweep(glia_inboxes_t *inboxes) {
  for (glia_inbox_t **link = &inboxes->shared.next; *link;) {
    if (atomic_load(&(*link)->ended) && !holds_unraised(*link)) {
      remove_inbox(link);
    } else {
      link = &(*link)->next;
    }
  }
}
