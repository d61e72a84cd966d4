#include "status.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "host_calls.h"

namespace glia {

void raise(glia_status_t status) {
  const char *message = glia_last_error();
  TORCH_CHECK_WITH(OutOfMemoryError, status != GLIA_OUT_OF_MEMORY, message);
  TORCH_CHECK_INDEX(status != GLIA_BAD_INDEX, message);
  TORCH_CHECK(false, message);
}

void raise_not_dense() {
  TORCH_CHECK_NOT_IMPLEMENTED(
      false,
      "the neuron device holds only dense tensors, not sparse, nested or quantized ones: "
      "keep those on the CPU, and give embeddings sparse=False");
}

// The operator's kernel is an empty Python function. Entering it runs the handlers, and the
// dispatcher carries their exception back here, so the shim needs no Python.h.
void handle_signals() {
  if (in_host_call()) return;
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("glia::handle_signals", "");
  torch::jit::Stack stack;
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

}  // namespace glia
