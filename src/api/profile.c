#include "api/profile.h"

#include "analysis/profile/history.h"
#include "analysis/profile/timeline.h"
#include "api/process.h"

static glia_timeline_recorder_t recorder;
static glia_history_t history;

void glia_profile_start(int64_t max_events) {
  if (!glia_lock_unless_forked()) return;
  glia_timeline_start(&recorder, &glia_process.trace, max_events);
  glia_unlock();
}

glia_timeline_t glia_profile_stop(void) {
  if (!glia_lock_unless_forked()) return (glia_timeline_t){0};
  glia_timeline_t timeline = glia_timeline_stop(&recorder, &glia_process.trace);
  glia_unlock();
  return timeline;
}

void glia_timeline_release(glia_timeline_t *timeline) {
  glia_free(timeline->events);
  *timeline = (glia_timeline_t){0};
}

void glia_profile_correlate(uint64_t correlation) {
  glia_caller.correlation = correlation;
}

bool glia_profile_is_on(void) {
  return glia_trace_wants(&glia_process.trace, GLIA_EVENT_BIT(TASK_ENDS));
}

static bool find_block(int32_t handle, glia_block_t *out_block) {
  if (handle < 0 || handle >= glia_process.memory.slot_count) return false;
  const glia_buffer_t *buffer = glia_buffers_get(&glia_process.memory, handle);
  glia_ledger_t *ledger;
  if (!buffer->owned || !buffer->charged || buffer->bytes == 0 ||
      glia_devices_ledger(&glia_process.memory.devices, buffer->device, &ledger) != GLIA_OK) {
    return false;
  }
  glia_ledger_pool_t pool;
  *out_block = (glia_block_t){
      .requested_bytes = buffer->bytes,
      .bytes = glia_ledger_block(buffer->bytes, &pool),
      .device_allocated = ledger->stats[GLIA_LEDGER_ALLOCATED][GLIA_LEDGER_ALL].current,
      .device_reserved = glia_ledger_reserved(ledger),
      .device = buffer->device};
  out_block->is_small = pool == GLIA_LEDGER_SMALL;
  return true;
}

bool glia_buffer_block(int32_t buffer, glia_block_t *out_block) {
  if (!glia_lock_unless_forked()) return false;
  bool found = find_block(buffer, out_block);
  glia_unlock();
  return found;
}

glia_status_t glia_memory_history_set(int device, glia_history_stacks_t stacks, int64_t max_entries,
                                      bool *out_is_on) {
  *out_is_on = false;
  if (!glia_lock_unless_forked()) return GLIA_OK;
  glia_status_t status = glia_history_set(&history, device, stacks, max_entries);
  *out_is_on = history.count > 0;
  return glia_leave(status);
}

bool glia_memory_history_wants_stack(const glia_history_entry_t *entry) {
  glia_lock();
  bool wants = glia_history_wants_stack(&history, entry);
  glia_unlock();
  return wants;
}

void glia_memory_history_add(const glia_history_entry_t *entry) {
  glia_lock();
  glia_history_add(&history, *entry);
  glia_unlock();
}

glia_status_t glia_snapshot_take(glia_snapshot_t *out_snapshot) {
  *out_snapshot = (glia_snapshot_t){0};
  if (!glia_lock_unless_forked()) return GLIA_OK;
  for (int32_t buffer = 0; buffer < glia_process.memory.slot_count; buffer++) {
    glia_history_entry_t entry = {.action = GLIA_HISTORY_LIVE, .buffer = buffer};
    if (!find_block(buffer, &entry.block)) continue;
    if (!GLIA_PUSH(*out_snapshot, entry)) return glia_leave(GLIA_OUT_OF_MEMORY);
  }
  return glia_leave(glia_history_complete(&history, out_snapshot));
}

void glia_snapshot_release(glia_snapshot_t *snapshot) {
  glia_lock();
  glia_history_release_snapshot(snapshot);
  glia_unlock();
}

bool glia_is_calling_back(void) {
  glia_lock();
  bool nested = glia_lock_is_nested(&glia_process.lock);
  glia_unlock();
  return nested;
}
