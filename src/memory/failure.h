// An error in queued work. It is shared by the buffers that it damaged and by the threads that
// have yet to hear of it (executor/inboxes.h), and freed when the last of them lets go.
#ifndef GLIA_MEMORY_FAILURE_H
#define GLIA_MEMORY_FAILURE_H

#include "base/alloc.h"

typedef struct glia_failure {
  int holds;
  glia_status_t status;
  int64_t number;     // later failures have larger ones
  const void *owner;  // the first inbox that it was posted to; only ever compared
  bool raised, raised_in_owner;
  char message[GLIA_MESSAGE_BYTES];
} glia_failure_t;

// Makes `*slot` hold `failure`, and lets go of what it held. Either may be NULL.
static inline void glia_failure_assign(glia_failure_t **slot, glia_failure_t *failure) {
  if (failure) failure->holds++;
  if (*slot && --(*slot)->holds == 0) glia_free(*slot);
  *slot = failure;
}

#endif
