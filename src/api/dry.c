#include "api/dry.h"

#include "api/process.h"
#include "base/linux/overlay/overlay.h"
#include "runtime/dry.h"
#include "runtime/storage.h"

static bool read_flag(const bool *flag) {
  if (glia_enter() != GLIA_OK) return false;
  bool value = *flag;
  glia_unlock();
  return value;
}

bool glia_is_dry(void) {
  return read_flag(&glia_process.config.dry);
}

bool glia_is_trial(void) {
  return read_flag(&glia_process.config.trial);
}

glia_status_t glia_protect_files(void) {
  glia_config_t config = {0};
  GLIA_TRY(glia_config_read_dry(&config));
  glia_lock();
  return glia_leave(config.dry ? glia_overlay_enter() : GLIA_OK);
}

bool glia_keeps_upload(bool is_float, int64_t bytes) {
  return glia_dry_keeps(is_float, bytes) || !glia_is_dry();
}

glia_status_t glia_buffer_forget(int32_t buffer) {
  GLIA_TRY(glia_enter());
  glia_status_t status = glia_storage_await(&glia_process, buffer, GLIA_ACCESS_REPLACE);
  if (status == GLIA_OK) glia_buffers_get(&glia_process.memory, buffer)->unknown = true;
  return glia_leave(status);
}

bool glia_buffer_is_unknown(int32_t buffer) {
  glia_lock();
  bool unknown = glia_buffers_get(&glia_process.memory, buffer)->unknown &&
                 !glia_queue_is_in_the_way(&glia_process.queue, buffer, false);
  glia_unlock();
  return unknown;
}
