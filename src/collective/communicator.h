// A group of processes, and the collectives among them. One thread at a time may use a group.
//
// A disagreement between the ranks (GLIA_INVALID) moves no data and leaves the group usable. After
// any other failure nobody knows how far the others got, so every later call fails too.
#ifndef GLIA_COLLECTIVE_COMMUNICATOR_H
#define GLIA_COLLECTIVE_COMMUNICATOR_H

#include "collective/call.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GLIA_MAX_GROUP_SIZE = 1024 };

typedef struct glia_communicator glia_communicator_t;

// All ranks call this together. `names` are the numbers that messages give the ranks.
GLIA_API glia_status_t glia_communicator_create(int rank, int size, const int *names,
                                                glia_network_t network, int64_t timeout_ms,
                                                glia_communicator_t **out_group);
GLIA_API void glia_communicator_destroy(glia_communicator_t *group);

GLIA_API glia_host_place_t glia_communicator_place(const glia_communicator_t *group);

// Announces a call without waiting. Unless this fails, glia_communicator_finish must follow, on any
// thread, and `call` and its spans must last until then.
GLIA_API glia_status_t glia_communicator_begin(glia_communicator_t *group,
                                               const glia_collective_t *call);

// Whether every rank is known to have begun a call too, within the time.
GLIA_API bool glia_communicator_is_ready(glia_communicator_t *group, int64_t within_ms);

GLIA_API glia_status_t glia_communicator_finish(glia_communicator_t *group, int64_t timeout_ms);

// Ends the waits of all ranks in shared memory. Any thread may call it at any time.
GLIA_API void glia_communicator_abort(glia_communicator_t *group);

#ifdef __cplusplus
}
#endif

#endif
