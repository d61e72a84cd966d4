// On `xla`, some operators take operands of different float types, or operands on the CPU, which
// PyTorch's own kernels refuse. lower/quirks.c lists them.
#ifndef GLIA_SHIM_MIXED_OPERANDS_H
#define GLIA_SHIM_MIXED_OPERANDS_H

#include "operator.h"

namespace glia {

// Makes the call with its operands converted, and replaces its arguments on the stack by its
// results. Returns false, and does nothing, unless they are xla tensors whose types may so differ.
bool call_in_widest_type(const Operator &op, Stack &stack);

// If the call has an xla tensor, replaces the CPU tensors that it only reads by copies there.
// Numbers stay. Returns whether it replaced any.
bool upload_operands(const Operator &op, Stack &stack);

}  // namespace glia

#endif
