// Reports every operator call that involves the device to libglia's trace, with its line.
#ifndef GLIA_SHIM_TRACE_H
#define GLIA_SHIM_TRACE_H

#include "api/trace.h"
#include "operator.h"

namespace glia {

void trace_calls(bool on);

// Before a run of a captured graph. It may take the GIL.
void trace_caller();

// Reads a collective's process group, which only the library for torch.distributed knows how to.
// False if the call is not for one of our back ends.
using DescribeCollective = bool (*)(const Operator &op, Values arguments, c10::DeviceType type,
                                    glia_traced_collective_t &collective);
GLIA_API void on_collective(DescribeCollective describe) noexcept;

}  // namespace glia

#endif
