// The emulated cores that this process sees, and the ledger of what each holds.
// The caller holds the runtime's lock (lock.h).
#ifndef GLIA_RUNTIME_DEVICES_H
#define GLIA_RUNTIME_DEVICES_H

#include "base/status.h"
#include "base/util.h"
#include "runtime/ledger.h"
#include "target/target.h"

// Counts a tensor against a core's memory. Fails with GLIA_OUT_OF_MEMORY and the sizes if it does
// not fit, and with GLIA_INVALID if there is no such device or a setting is wrong.
glia_status_t glia_devices_charge(int device, int64_t bytes);
void glia_devices_refund(int device, int64_t bytes);

// Whether anything has been charged. Until then the settings are read anew by every call.
bool glia_devices_in_use(void);

// The results of these two are valid while the lock is held.
glia_status_t glia_devices_target(const glia_target_t **out_target);
glia_status_t glia_devices_ledger(int device, glia_ledger_t **out_ledger);

// Fails if the host's ranks do not fit the instance. Otherwise, unless the devices are in use, lays
// them out for this rank from now on (glia_target_assign_rank) and gives its core; else gives -1.
glia_status_t glia_devices_take_core(int local_rank, int local_size, int *out_core);

// The bytes that a device, which must exist, could still reserve.
int64_t glia_devices_room(int device);

// For tests: empties the ledgers and lets the settings be read again.
void glia_devices_reset(void);

#endif
