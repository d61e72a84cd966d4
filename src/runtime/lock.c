#include "runtime/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool used, forked_after_use;
static int depth;  // how often its holder has taken it

static void create_mutex(void) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

// The thread that held the lock does not exist in the child, nor does the OpenMP team.
static void after_fork_in_child(void) {
  create_mutex();
  depth = 0;
  forked_after_use = used;
}

static void start(void) {
  create_mutex();
  pthread_atfork(NULL, NULL, after_fork_in_child);
}

void glia_lock(void) {
  pthread_once(&once, start);
  pthread_mutex_lock(&mutex);
  depth++;
}

glia_status_t glia_lock_for_use(void) {
  if (forked_after_use) {
    return glia_fail(GLIA_INVALID,
                     "the neuron device cannot be used in a process that was forked after its "
                     "first use; start child processes with the 'spawn' method");
  }
  glia_lock();
  used = true;
  return GLIA_OK;
}

bool glia_lock_unless_forked(void) {
  if (!forked_after_use) glia_lock();
  return !forked_after_use;
}

bool glia_lock_is_nested(void) {
  return depth > 1;
}

void glia_unlock(void) {
  depth--;
  pthread_mutex_unlock(&mutex);
}
