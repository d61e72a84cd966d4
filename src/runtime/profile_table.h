// The totals of GLIA_PROFILE=1, by label. They go to standard error when the process exits.
#ifndef GLIA_RUNTIME_PROFILE_TABLE_H
#define GLIA_RUNTIME_PROFILE_TABLE_H

#include "runtime/profile_event.h"

// The caller holds the lock.
void glia_profile_table_add(const glia_profile_event_t *event);

#endif
