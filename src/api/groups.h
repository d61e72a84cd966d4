// The private API for distributed jobs: process groups, and a rank's share of its host.
#ifndef GLIA_API_GROUPS_H
#define GLIA_API_GROUPS_H

#include "collective/communicator.h"
#include "collective/routes.h"

#ifdef __cplusplus
extern "C" {
#endif

// Makes this process one of `local_size` ranks on its host, with an even share of the CPUs and one
// core, which is written to `out_core`. From then on it sees a device for each of those ranks, and
// its own is number `local_rank`. If a tensor has been on a device already, the devices stay as
// they are and `out_core` is -1.
GLIA_API glia_status_t glia_rank_take_core(int local_rank, int local_size, int *out_core);

// Fails, and says which GLIA_TARGET has enough, unless the LOCAL_WORLD_SIZE ranks of this host can
// each have a core. That is the likely cause when a rank asks for a device that does not exist.
GLIA_API glia_status_t glia_ranks_fit(void);

#ifdef __cplusplus
}
#endif

#endif
