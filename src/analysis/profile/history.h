// The history of device memory, for PyTorch's snapshots: each device's latest allocations and
// frees, and the stack that made each live buffer.
//
// The shim adds the entries. An observer could not gather their stacks: that takes the GIL, which
// nobody may wait for under the context's lock.
#ifndef GLIA_ANALYSIS_PROFILE_HISTORY_H
#define GLIA_ANALYSIS_PROFILE_HISTORY_H

#include "analysis/profile/event.h"
#include "base/alloc.h"

typedef struct glia_device_history {
  int device;
  glia_history_stacks_t stacks;
  int64_t max_entries;
  GLIA_ARRAY(glia_history_entry_t) entries;
  int64_t dropped;                  // so many of those, at the start, are no longer in use
  GLIA_ARRAY(glia_stack_t *) live;  // by buffer
} glia_device_history_t;

// The devices that are being recorded. Zero is none.
typedef GLIA_ARRAY(glia_device_history_t) glia_history_t;

// As glia_memory_history_set and its kin in api/profile.h.
glia_status_t glia_history_set(glia_history_t *history, int device, glia_history_stacks_t stacks,
                               int64_t max_entries);
bool glia_history_wants_stack(const glia_history_t *history, const glia_history_entry_t *entry);
void glia_history_add(glia_history_t *history, glia_history_entry_t entry);

// Gives the live buffers that `snapshot` lists their stacks, and appends the recorded entries.
glia_status_t glia_history_complete(const glia_history_t *history, glia_snapshot_t *snapshot);

void glia_history_release_snapshot(glia_snapshot_t *snapshot);

#endif
