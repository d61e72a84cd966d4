// Delegation: PyTorch's CPU kernel runs a call in place, on aliases of the device's memory.
#ifndef GLIA_SHIM_DELEGATE_H
#define GLIA_SHIM_DELEGATE_H

#include <string>
#include <unordered_map>

#include "operator.h"

namespace glia {

// The device of a call. Throws what CUDA throws if its tensors do not belong together.
c10::Device common_device(const Operator &op, Values arguments);

// Replaces the call's arguments on the stack by its results.
void delegate(const Operator &op, Stack &stack);

void count_delegation(const std::string &name);
std::unordered_map<std::string, int64_t> delegation_counts();
void reset_delegation_counts();

}  // namespace glia

#endif
