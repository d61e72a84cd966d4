// Finds out at the call whether a CPU kernel that will run later accepts the call's arguments.
//
// Meta kernels leave out many of the CPU kernels' checks. So the first call of each form is
// rehearsed: its CPU kernel runs once on made-up values.
#ifndef GLIA_SHIM_REHEARSAL_H
#define GLIA_SHIM_REHEARSAL_H

#include "operator.h"

namespace glia {

// A meta tensor stands for each device tensor. After false the call must run at once, on its real
// values, which then decide whether it raises.
bool passes_rehearsal(const Operator &op, Values arguments);

}  // namespace glia

#endif
