// The one lock that guards a context. It is recursive, since host calls and release callbacks run
// under it and may free buffers.
#ifndef GLIA_RUNTIME_LOCK_H
#define GLIA_RUNTIME_LOCK_H

#include <pthread.h>
#include <stdbool.h>

#include "base/status.h"

typedef struct glia_lock {
  pthread_mutex_t mutex;
  int depth;  // how often its holder has taken it
  bool used, forked_after_use;
} glia_lock_t;

// Also makes the lock anew in a forked child, where the thread that held it does not exist. Nor
// does the team of threads, so a child may not use a device that its parent has used.
void glia_lock_init(glia_lock_t *lock);

// For questions that such a child may ask too, such as how many devices there are.
void glia_lock_take(glia_lock_t *lock);

// For using the device. Fails in such a child, without the lock.
glia_status_t glia_lock_take_for_use(glia_lock_t *lock);

// For giving things back, which such a child skips: false there, without the lock.
bool glia_lock_take_unless_forked(glia_lock_t *lock);

// Whether the caller, which holds the lock, held it already when it last took it.
static inline bool glia_lock_is_nested(const glia_lock_t *lock) {
  return lock->depth > 1;
}

void glia_lock_give(glia_lock_t *lock);

#endif
