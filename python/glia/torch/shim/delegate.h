// Delegation: PyTorch's CPU kernel runs a call in place, on aliases of the device's memory.
#ifndef GLIA_SHIM_DELEGATE_H
#define GLIA_SHIM_DELEGATE_H

#include <ATen/core/MT19937RNGEngine.h>

#include "operator.h"

namespace glia {

// The device of a call. Throws what CUDA throws if its tensors do not belong together.
c10::Device common_device(const Operator &op, Values arguments);

// For an operator that draws: advances its generator, and returns what its CPU kernel draws from.
std::optional<at::mt19937> draw_engine(const Operator &op, Values arguments, c10::Device device);

// Replaces the call's arguments on the stack by its results. `device` is their common one.
void delegate(const Operator &op, Stack &stack, c10::Device device);

}  // namespace glia

#endif
