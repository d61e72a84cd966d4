// Runs PyTorch's CPU kernels, and makes up for what they lack beside CUDA's: checks, strides and
// 16-bit floats.
#ifndef GLIA_SHIM_HOST_KERNEL_H
#define GLIA_SHIM_HOST_KERNEL_H

#include <ATen/core/MT19937RNGEngine.h>

#include "operator.h"

namespace glia {

// The stack holds just the call's arguments, all on the CPU, and afterwards its results. An
// operator that draws needs an engine. With `lazy`, what it writes is rounded as that device would.
void call_host_kernel(const Operator &op, Stack &stack, const std::optional<at::mt19937> &engine,
                      bool lazy);

}  // namespace glia

#endif
