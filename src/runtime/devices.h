// The emulated cores that this process sees, and the ledger of what each holds.
// The caller holds the runtime's lock (lock.h).
#ifndef GLIA_RUNTIME_DEVICES_H
#define GLIA_RUNTIME_DEVICES_H

#include "base/status.h"
#include "base/util.h"

// Counts a tensor against a core's memory. Fails with GLIA_OUT_OF_MEMORY and the sizes if it does
// not fit, and with GLIA_INVALID if there is no such device or a setting is wrong.
glia_status_t glia_devices_charge(int device, int64_t bytes);
void glia_devices_refund(int device, int64_t bytes);

#endif
