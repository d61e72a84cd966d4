// The private API for devices: the instance profile, the visible cores and their memory ledgers.
#ifndef GLIA_API_DEVICES_H
#define GLIA_API_DEVICES_H

#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

// The cores that this process sees. Fails, naming the valid values, if a setting is wrong.
GLIA_API glia_status_t glia_device_count(int *out_count);

#ifdef __cplusplus
}
#endif

#endif
