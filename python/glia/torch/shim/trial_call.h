// Finds out at the call whether a CPU kernel that will run later accepts the call's arguments.
//
// Meta kernels leave out many of the CPU kernels' checks. So the first call of each form gets a
// trial call: its CPU kernel runs once on made-up values.
#ifndef GLIA_SHIM_TRIAL_CALL_H
#define GLIA_SHIM_TRIAL_CALL_H

#include "operator.h"

namespace glia {

// A meta tensor stands for each device tensor. After false the call must run at once, on its real
// values, which then decide whether it raises.
bool passes_trial_call(const Operator &op, Values arguments);

}  // namespace glia

#endif
