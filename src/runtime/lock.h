// The one lock that guards the runtime: its queue, buffers and ledgers. It is recursive, since
// host calls and release callbacks run under it and may free buffers.
#ifndef GLIA_RUNTIME_LOCK_H
#define GLIA_RUNTIME_LOCK_H

#include <stdbool.h>

#include "base/status.h"

// For questions that a forked child may ask too, such as how many devices there are.
void glia_lock(void);

// For using the device. Fails, without the lock, in a child that was forked after its first use.
glia_status_t glia_lock_for_use(void);

// For giving things back, which such a child skips: false there, without the lock.
bool glia_lock_unless_forked(void);

// Whether the caller, which holds the lock, held it already when it last took it.
bool glia_lock_is_nested(void);

void glia_unlock(void);

#endif
