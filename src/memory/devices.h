// The emulated cores that a context sees, and the ledger of what each holds.
#ifndef GLIA_MEMORY_DEVICES_H
#define GLIA_MEMORY_DEVICES_H

#include "base/status.h"
#include "base/util.h"
#include "memory/ledger.h"
#include "target/target.h"

typedef struct glia_device {
  glia_ledger_t ledger;
  glia_ledger_t *neighbor;  // of the device that has the same HBM stack (at LNC 1), if any
} glia_device_t;

// Zero has not read its settings yet.
typedef struct glia_devices {
  bool overcommits;            // a tensor that does not fit is counted all the same
  int charged_count;           // 0 until the first charge, then target.device_count
  int local_rank, local_size;  // 0 ranks outside a process group
  int64_t usable_bytes;
  glia_target_t target;
  glia_device_t items[GLIA_MAX_CORES];
} glia_devices_t;

// Counts a tensor against a core's memory. Fails with GLIA_OUT_OF_MEMORY and the sizes if it does
// not fit, and with GLIA_INVALID if there is no such device or a setting is wrong.
glia_status_t glia_devices_charge(glia_devices_t *devices, int device, int64_t bytes);
void glia_devices_refund(glia_devices_t *devices, int device, int64_t bytes);

// Whether anything has been charged. Until then the settings are read anew by every call.
bool glia_devices_in_use(const glia_devices_t *devices);

glia_status_t glia_devices_target(glia_devices_t *devices, const glia_target_t **out_target);
glia_status_t glia_devices_ledger(glia_devices_t *devices, int device, glia_ledger_t **out_ledger);

// Fails if the host's ranks do not fit the instance. Otherwise, unless the devices are in use, lays
// them out for this rank from now on (glia_target_assign_rank) and gives its core; else gives -1.
glia_status_t glia_devices_take_core(glia_devices_t *devices, int local_rank, int local_size,
                                     int *out_core);

// The bytes that a device, which must exist, could still reserve.
int64_t glia_devices_room(const glia_devices_t *devices, int device);

#endif
