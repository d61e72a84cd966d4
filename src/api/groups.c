#include "api/groups.h"

#include <limits.h>

#include "api/process.h"
#include "base/cpus.h"
#include "base/settings.h"
#include "memory/devices.h"

glia_status_t glia_rank_take_core(int local_rank, int local_size, int *out_core) {
  GLIA_TRY(glia_lock_take_for_use(&glia_process.lock));
  glia_devices_t *devices = &glia_process.memory.devices;
  glia_status_t status = glia_devices_take_core(devices, local_rank, local_size, out_core);
  if (status == GLIA_OK) {
    glia_cpus_share(local_size);
    // Programs are planned for a number of threads, so that may change only while there are none.
    if (!glia_devices_in_use(devices)) glia_process_forget_settings();
  }
  return glia_leave(status);
}

glia_status_t glia_ranks_fit(void) {
  glia_target_t target;
  int64_t ranks = 1;
  GLIA_TRY(glia_target_from_settings(&target));
  GLIA_TRY(glia_setting_integer("LOCAL_WORLD_SIZE", 1, INT_MAX, &ranks));
  return glia_target_assign_rank(&target, 0, (int)ranks);
}
