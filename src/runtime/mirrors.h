// Mirrors: the views of the lazy device that strides cannot express.
//
// PyTorch/XLA has no strides, so a script may flatten a transposed tensor and still write through
// the result. A *mirror* is a buffer that holds the elements of a view of another, its *base*, in
// row-major order. A base may itself be a mirror, and all buffers so linked are a *family*.
//
// Queued copies keep a family's members in agreement. A write to a mirror is copied to its bases at
// once. The other members become stale, and are copied again only if they are used.
#ifndef GLIA_RUNTIME_MIRRORS_H
#define GLIA_RUNTIME_MIRRORS_H

#include "executor/recording.h"
#include "runtime/access.h"

struct glia_context;

// As glia_mirror_create (api/lazy.h).
glia_status_t glia_mirrors_create(struct glia_context *context, const glia_view_t *source,
                                  int32_t *out_handle);

// A member that stands for the buffer's family; GLIA_NO_HANDLE if it is in none.
int32_t glia_mirrors_family(const struct glia_context *context, int32_t handle);

// Whether the addition writes two members of a family, so that one's copy could undo the other's.
// With `counts_reads`, also whether it writes one and reads another, which would not see the write.
bool glia_mirrors_conflict(const struct glia_context *context, const glia_addition_t *addition,
                           bool counts_reads);

// As glia_queue_add, with the copies that the addition needs before it and after it.
glia_status_t glia_mirrors_add(struct glia_context *context, const glia_addition_t *addition);

// Queues the copies that a buffer needs before the host reads or writes it. It may pause.
glia_status_t glia_mirrors_prepare(struct glia_context *context, int32_t handle, bool writes);

// Follows that, once the host has what it asked for.
void glia_mirrors_note_access(struct glia_context *context, int32_t handle);

// Unlinks the members of the buffer's family that nothing can observe any more.
void glia_mirrors_prune(struct glia_context *context, int32_t handle);

void glia_mirrors_release(struct glia_context *context);

#endif
