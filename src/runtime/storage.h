// The caller's side of buffers: making and freeing them, and getting at their contents once the
// queue has computed those. api/private.h has the contracts.
#ifndef GLIA_RUNTIME_STORAGE_H
#define GLIA_RUNTIME_STORAGE_H

#include "runtime/access.h"
#include "runtime/context.h"

// While this thread captures a graph, the buffer is a placeholder, which counts against no device.
glia_status_t glia_storage_create(glia_context_t *context, int device, int64_t bytes,
                                  int32_t *out_handle);

glia_status_t glia_storage_adopt(glia_context_t *context, int device, void *memory, int64_t bytes,
                                 void (*release)(void *), void *release_context,
                                 int32_t *out_handle);

void glia_storage_free(glia_context_t *context, int32_t handle);

// Runs what stands in the way of such an access by the host.
glia_status_t glia_storage_await(glia_context_t *context, int32_t handle, glia_access_t access);

glia_status_t glia_storage_map(glia_context_t *context, int32_t handle, glia_access_t access,
                               void **out_memory);

#endif
