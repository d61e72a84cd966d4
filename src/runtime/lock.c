#include "runtime/lock.h"

void glia_lock_init(glia_lock_t *lock) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&lock->mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
  lock->depth = 0;
  lock->forked_after_use = lock->used;
}

void glia_lock_take(glia_lock_t *lock) {
  pthread_mutex_lock(&lock->mutex);
  lock->depth++;
}

glia_status_t glia_lock_take_for_use(glia_lock_t *lock) {
  if (!glia_lock_take_unless_forked(lock)) {
    return glia_fail(GLIA_INVALID,
                     "the neuron device cannot be used in a process that was forked after its "
                     "first use; start child processes with the 'spawn' method");
  }
  lock->used = true;
  return GLIA_OK;
}

bool glia_lock_take_unless_forked(glia_lock_t *lock) {
  if (!lock->forked_after_use) glia_lock_take(lock);
  return !lock->forked_after_use;
}

void glia_lock_give(glia_lock_t *lock) {
  lock->depth--;
  pthread_mutex_unlock(&lock->mutex);
}
