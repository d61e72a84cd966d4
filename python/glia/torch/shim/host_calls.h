// A call that waits in a captured graph or in the queue: libglia calls back for it when its turn
// comes. An operator's shapes come from its meta kernel when it is recorded.
#ifndef GLIA_SHIM_HOST_CALLS_H
#define GLIA_SHIM_HOST_CALLS_H

#include <c10/util/FunctionRef.h>

#include <functional>

#include "api/private.h"
#include "operator.h"

namespace glia {

// Each replaces the call's arguments on the stack by its results. The first records in this
// thread's capture, and throws if it cannot. The second returns false if the call cannot wait, as
// when its shapes depend on data.
void capture_host_call(const Operator &op, Stack &stack, c10::Device device);
bool queue_host_call(const Operator &op, Stack &stack, c10::Device device);

// Whether views can express all tensors among the arguments.
GLIA_API bool fits_a_graph(Values arguments);

// Queues a collective of the lazy device that updates its first argument. `run` gets the arguments
// with CPU tensors in them. If it returns false, the queue pauses and then calls it again.
GLIA_API void queue_collective(const std::string &name, Values arguments,
                               std::function<bool(Stack &)> run);

// For a callback: a CPU tensor over the memory of one of its views.
at::Tensor alias_view(const glia_view_t &view, void *memory);

// For a callback: runs `work` free of this thread's modes, and turns an exception into a status and
// a message. `work` returns false if it has to be called again.
glia_status_t run_as_host_call(const char *name, char *message, size_t message_bytes,
                               c10::function_ref<bool()> work);

// Whether this thread is inside such a call, and so holds the queue's lock.
GLIA_API bool in_host_call();

}  // namespace glia

#endif
