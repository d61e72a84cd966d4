// A delegated call inside a captured graph: its shapes come from the meta kernel when it is
// recorded, and libglia calls back for the CPU kernel whenever the graph runs.
#ifndef GLIA_SHIM_HOST_CALLS_H
#define GLIA_SHIM_HOST_CALLS_H

#include <list>

#include "operator.h"

namespace glia {

struct HostCall {
  Operator op;
  // A meta tensor stands for each device tensor. Python has seen none of these tensors: a copy of
  // one that it owns may take the GIL, and the callback runs under the queue's lock.
  Stack arguments;
  // Which of the results' tensors, counted through lists, are new. Their views come first.
  std::vector<bool> is_new;
};

// libglia knows a call by its address.
using HostCalls = std::list<HostCall>;

// Records the call in this thread's capture, and replaces its arguments on the stack by its
// results. Throws if it cannot be captured.
void record_host_call(const Operator &op, Stack &stack, HostCalls &calls);

// Frees the calls of a released graph, as soon as the queue cannot hold them any more.
void retire_host_calls(HostCalls calls);

void register_host_caller();

}  // namespace glia

#endif
