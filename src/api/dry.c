#include "api/dry.h"

#include "api/enter.h"
#include "runtime/buffers.h"
#include "runtime/dry.h"
#include "runtime/queue.h"

static bool read_flag(const bool *flag) {
  if (glia_enter() != GLIA_OK) return false;
  bool value = *flag;
  glia_unlock();
  return value;
}

bool glia_is_dry(void) {
  return read_flag(&glia_config.dry);
}

bool glia_is_trial(void) {
  return read_flag(&glia_config.trial);
}

glia_status_t glia_protect_files(void) {
  glia_lock();
  return glia_leave(glia_config_protect_files());
}

bool glia_keeps_upload(bool is_float, int64_t bytes) {
  return glia_dry_keeps(is_float, bytes) || !glia_is_dry();
}

glia_status_t glia_buffer_forget(int32_t buffer) {
  GLIA_TRY(glia_enter());
  glia_status_t status = glia_queue_await(buffer, true, true);
  if (status == GLIA_OK) glia_buffers_get(buffer)->unknown = true;
  return glia_leave(status);
}

bool glia_buffer_is_unknown(int32_t buffer) {
  glia_lock();
  bool unknown = glia_buffers_get(buffer)->unknown && !glia_queue_is_in_the_way(buffer, false);
  glia_unlock();
  return unknown;
}
