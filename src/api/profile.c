#include "api/profile.h"

#include "base/clock.h"
#include "runtime/devices.h"
#include "runtime/lock.h"
#include "runtime/profile.h"

void glia_trace_start(int64_t max_events) {
  if (!glia_lock_unless_forked()) return;
  glia_profile_start_trace(max_events);
  glia_unlock();
}

glia_trace_t glia_trace_stop(void) {
  if (!glia_lock_unless_forked()) return (glia_trace_t){0};
  glia_trace_t trace = glia_profile_stop_trace();
  glia_unlock();
  return trace;
}

void glia_trace_release(glia_trace_t *trace) {
  glia_free(trace->events);
  *trace = (glia_trace_t){0};
}

void glia_trace_set_cause(uint64_t cause) {
  glia_profile_note_cause(cause);
}

int64_t glia_span_begin(void) {
  return glia_profile_is_on() ? glia_clock_ns() : 0;
}

void glia_span_end(int64_t begin, const char *kind, const char *name, int device) {
  if (!begin) return;
  int64_t end = glia_clock_ns();
  if (!glia_lock_unless_forked()) return;
  // Within a host call, the time is that call's.
  if (!glia_lock_is_nested()) glia_profile_add_span(kind, name, device, begin, end);
  glia_unlock();
}

static bool find_block(int32_t handle, glia_block_t *out_block) {
  if (handle < 0 || handle >= glia_buffers_slot_count()) return false;
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  glia_ledger_t *ledger;
  if (!buffer->owned || !buffer->charged || buffer->bytes == 0 ||
      glia_devices_ledger(buffer->device, &ledger) != GLIA_OK) {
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

int32_t glia_buffer_limit(void) {
  return glia_buffers_slot_count();
}

bool glia_is_calling_back(void) {
  glia_lock();
  bool nested = glia_lock_is_nested();
  glia_unlock();
  return nested;
}
