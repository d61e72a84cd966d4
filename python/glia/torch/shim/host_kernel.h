// Runs PyTorch's CPU kernels, and makes up for what they lack beside CUDA's: checks, strides and
// 16-bit floats.
#ifndef GLIA_SHIM_HOST_KERNEL_H
#define GLIA_SHIM_HOST_KERNEL_H

#include "operator.h"

namespace glia {

// The stack holds just the call's arguments, all on the CPU, and afterwards its results.
void call_host_kernel(const Operator &op, Stack &stack);

}  // namespace glia

#endif
