// On `xla`, some operators take operands of different float types, which PyTorch's own kernels
// refuse. lower/quirks.c lists them.
#ifndef GLIA_SHIM_MIXED_FLOATS_H
#define GLIA_SHIM_MIXED_FLOATS_H

#include "operator.h"

namespace glia {

// Makes the call with its operands converted, and replaces its arguments on the stack by its
// results. Returns false, and does nothing, unless they are xla tensors whose types may so differ.
bool call_in_widest_type(const Operator &op, Stack &stack);

}  // namespace glia

#endif
