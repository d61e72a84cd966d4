// The queue, which all devices share. Calls are recorded, and run as one program when a value is
// needed or the queue is due; lazy.h says when that is for the lazy device. The caller holds the
// lock.
//
// Running stops every so often with GLIA_PAUSED, between two instructions, so that the host program
// can handle Ctrl-C. The rest stays queued, and runs before anything newer.
#ifndef GLIA_RUNTIME_QUEUE_H
#define GLIA_RUNTIME_QUEUE_H

#include "runtime/recording.h"

// Runs what is queued if it is time to, given the graph that comes next.
glia_status_t glia_queue_make_room(const glia_addition_t *addition);

// Records a graph. With NEURON_LAUNCH_BLOCKING it also runs it, and reports its errors.
glia_status_t glia_queue_add(const glia_addition_t *addition);

// Runs everything, and reports this thread's first failure since its last report. The main thread
// also hears of other threads' failures that have not been raised yet.
glia_status_t glia_queue_finish(void);

// The same for a read, which hears of a running thread's failure only if that damaged the buffer.
// On the lazy device it starts a graph only if that writes the buffer. The handle may be negative.
glia_status_t glia_queue_finish_for(int32_t handle, bool lazy);

// Runs the queue if it holds a host call that other ranks wait for.
glia_status_t glia_queue_finish_collectives(void);

// Whether glia_queue_await would start a program.
bool glia_queue_is_in_the_way(int32_t handle, bool writes);

// Runs what is needed before the host may read the buffer, or with `writes` change it. Fails if the
// buffer was left uncomputed, unless the host `replaces` all of it.
glia_status_t glia_queue_await(int32_t handle, bool writes, bool replaces);

// Tells the queue that the host program is about to free a buffer.
void glia_queue_note_free(int32_t handle);

bool glia_queue_is_empty(void);

#endif
