// What the files of the public API share. Its tensors are all on the first device.
#ifndef GLIA_API_PUBLIC_H
#define GLIA_API_PUBLIC_H

#include "api/private.h"
#include "api/process.h"

// The body of a public function: evaluates `work` under the lock, again for as long as it pauses.
#define GLIA_RETURN_LOCKED(work)                \
  for (;;) {                                    \
    GLIA_TRY(glia_enter());                     \
    glia_status_t status_ = glia_leave(work);   \
    if (status_ != GLIA_PAUSED) return status_; \
  }

#define GLIA_REQUIRE(condition, ...)                               \
  do {                                                             \
    if (!(condition)) return glia_fail(GLIA_INVALID, __VA_ARGS__); \
  } while (0)

// The longest list, and the most inputs or outputs of a graph.
enum { GLIA_MAX_LIST = 1 << 20 };

// For all of the following, the caller holds the lock.

extern glia_random_state_t glia_public_random;

glia_status_t glia_type_to_dtype(glia_type_t type, glia_dtype_t *out_dtype);

// The tensor's view, whose `buffer` is a handle of the runtime.
glia_status_t glia_tensors_find(glia_tensor_t tensor, glia_view_t *out_view);

// Makes tensors that have no buffer yet, so that nothing can fail once work has been queued.
glia_status_t glia_tensors_reserve(glia_tensor_t *out_tensors, size_t count);

// Gives a reserved tensor its view, and with it the ownership of a new buffer.
void glia_tensors_fill(glia_tensor_t tensor, const glia_view_t *view);

// Frees tensors, reserved or filled, and zeroes their handles.
void glia_tensors_discard(glia_tensor_t *tensors, size_t count);

// Whether the tensor's storage was made in the graph that this thread is building.
bool glia_tensors_is_placeholder(glia_tensor_t tensor);

// Frees the tensors that were made in that graph.
void glia_tensors_discard_built(void);

// Prints "float32[2, 3]".
void glia_describe_view(char *out, size_t bytes, const glia_view_t *view);

#endif
