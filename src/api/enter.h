// The way into the runtime, for the functions of the API.
#ifndef GLIA_API_ENTER_H
#define GLIA_API_ENTER_H

#include "runtime/config.h"
#include "runtime/lock.h"

// Takes the lock and reads the settings. After a failure the lock is not held.
static inline glia_status_t glia_enter(void) {
  GLIA_TRY(glia_lock_for_use());
  glia_status_t status = glia_config_load();
  if (status != GLIA_OK) glia_unlock();
  return status;
}

// Lets go of the lock: `return glia_leave(work());`
static inline glia_status_t glia_leave(glia_status_t status) {
  glia_unlock();
  return status;
}

#endif
