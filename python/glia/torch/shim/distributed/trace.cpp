// What the trace needs to know of a collective, beyond its tensors.
#include "../trace.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../device.h"

namespace glia {
namespace {

bool is_on_our_back_end(c10d::ProcessGroup &group, c10::DeviceType type) {
  if (type == kXla) return true;
  if (!group.hasBackendForDeviceType(type) || !group.hasBackendForDeviceType(kNeuron)) return false;
  return group.getBackend(type) == group.getBackend(kNeuron);
}

bool describe_call(const Operator &op, Values arguments, c10::DeviceType type,
                   glia_traced_collective_t &collective) {
  const c10::FunctionSchema &schema = op.handle.schema();
  const std::optional<int> group_at = schema.argumentIndexWithName("process_group");
  if (!group_at) return false;
  const auto group = arguments[*group_at].toCustomClass<c10d::ProcessGroup>();
  collective.group_size = group->getSize();
  const std::optional<int> reduce_at = schema.argumentIndexWithName("reduce_op");
  collective.reduce_op =
      reduce_at ? int{arguments[*reduce_at].toCustomClass<c10d::ReduceOp>()->op_} : -1;
  return is_on_our_back_end(*group, type);
}

[[maybe_unused]] const bool kRegistered = (on_collective(describe_call), true);

}  // namespace
}  // namespace glia
