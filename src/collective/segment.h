// The shared memory of a group whose ranks are all on one host, and the barrier in it.
//
// It is a memory file (base/linux/memory_file.h). So it has no name that another user could open,
// needs no room in a container's small shared-memory folder, and is gone with its last process.
//
// Each rank has two slots, and uses them in turn: it fills one, arrives at the barrier, and after
// it reads the others'. By the time that it returns to a slot, all have passed another barrier.
#ifndef GLIA_COLLECTIVE_SEGMENT_H
#define GLIA_COLLECTIVE_SEGMENT_H

#include "base/status.h"
#include "collective/call.h"

typedef struct glia_segment glia_segment_t;

// What another process needs to open a segment.
typedef struct glia_segment_address {
  int64_t process, file;
  uint64_t token;
} glia_segment_address_t;

// Rank 0 creates the segment and fills `address`; the others open it. `names` must outlive it.
glia_status_t glia_segment_open(int rank, int size, const int *names, int64_t slot_bytes,
                                glia_segment_address_t *address, glia_segment_t **out_segment);
void glia_segment_close(glia_segment_t *segment);

// This rank's slot for the coming barrier, and any rank's slot of the latest one.
char *glia_segment_outbox(const glia_segment_t *segment);
const char *glia_segment_inbox(const glia_segment_t *segment, int rank);

void glia_segment_arrive(glia_segment_t *segment);

// Whether all ranks arrive within the time.
bool glia_segment_is_complete(glia_segment_t *segment, int64_t within_ms);

// Waits, asleep, until all ranks have arrived. Fails if one has gone or given up, or on a timeout.
glia_status_t glia_segment_await(glia_segment_t *segment, int64_t timeout_ms);

// Makes every rank's wait fail from now on. The first reason stands. Any thread may call it.
void glia_segment_give_up(glia_segment_t *segment, const char *reason);

#endif
