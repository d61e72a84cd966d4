#include "delegate.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include <mutex>

#include "aliases.h"
#include "device.h"
#include "generator.h"
#include "host_kernel.h"

namespace glia {
namespace {

struct DelegationCounts {
  std::mutex mutex;
  std::unordered_map<std::string, int64_t> by_name;
};

DelegationCounts &delegations() {
  static auto *const counts = new DelegationCounts;
  return *counts;
}

[[noreturn]] void raise_mixed_devices(const Operator &op, size_t argument, c10::Device found,
                                      c10::Device expected) {
  TORCH_CHECK(false, "Expected all tensors to be on the same device, but found at least two ",
              "devices, ", expected, " and ", found, "! (when checking argument ",
              op.handle.schema().arguments()[argument].name(), " of ", op.name, ")");
}

std::optional<c10::Device> first_device(Values arguments) {
  std::optional<c10::Device> device;
  for (const c10::IValue &argument : arguments) {
    if (!device && argument.isDevice() && argument.toDevice().type() == kNeuron) {
      device = resolve_device(argument.toDevice());
    }
    for_each_tensor(argument, [&](const at::Tensor &tensor) {
      if (!device && tensor.is_privateuseone()) device = tensor.device();
    });
  }
  return device;
}

// The CPU kernel draws from an engine that the device's generator seeds. One that takes no
// generator finds that engine in the CPU's default generator, for the length of the call.
void call_with_engine(const Operator &op, Stack &stack, const at::mt19937 &engine) {
  const at::Generator generator = op.generator_argument >= 0 ? at::detail::createCPUGenerator()
                                                             : at::detail::getDefaultCPUGenerator();
  auto *host = generator.get<at::CPUGeneratorImpl>();
  const auto restore =
      c10::make_scope_exit([host, own = host->engine()] { host->set_engine(own); });
  host->set_engine(engine);
  if (op.generator_argument >= 0) stack[op.generator_argument] = generator;
  call_host_kernel(op, stack);
}

}  // namespace

c10::Device common_device(const Operator &op, Values arguments) {
  const std::optional<c10::Device> device = first_device(arguments);
  // Nothing else brings a call without a device here.
  TORCH_CHECK(device, "Expected a 'cpu' device type for generator but found 'neuron'");
  for (size_t i = 0; i < arguments.size(); i++) {
    const Parameter parameter = op.parameters[i];
    for_each_tensor(arguments[i], [&](const at::Tensor &tensor) {
      const bool exempt = parameter.may_be_host || (tensor.dim() == 0 && !parameter.written);
      if (tensor.device() != *device && !(tensor.is_cpu() && exempt)) {
        raise_mixed_devices(op, i, tensor.device(), *device);
      }
    });
  }
  return *device;
}

void delegate(const Operator &op, Stack &stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.handle.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU),
                              op.name, " cannot run on the neuron device with these arguments, ",
                              "and PyTorch has no CPU kernel to stand in for it");
  const Values arguments = op.arguments(stack);
  const c10::Device device = common_device(op, arguments);
  // An operator from elsewhere may return a tensor that it keeps.
  Aliases aliases(device, /*adopts=*/op.name.starts_with("aten::"));
  Stack host;
  host.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); i++) {
    const auto to_host = [&](const at::Tensor &tensor) {
      return aliases.to_host(tensor, op.parameters[i].written);
    };
    host.push_back(arguments[i].isDevice() ? c10::Device(c10::kCPU)
                                           : map_tensors(arguments[i], to_host));
  }
  if (op.draws) {
    call_with_engine(op, host, Generator::of(op.generator(arguments), device).draw_host_engine());
  } else {
    call_host_kernel(op, host);
  }
  aliases.update_written();
  op.bump_versions(arguments);
  torch::jit::drop(stack, arguments.size());
  for (const c10::IValue &result : host) {
    stack.push_back(
        map_tensors(result, [&](const at::Tensor &tensor) { return aliases.to_device(tensor); }));
  }
  count_delegation(op.name);
}

void count_delegation(const std::string &name) {
  const std::scoped_lock lock(delegations().mutex);
  delegations().by_name[name]++;
}

std::unordered_map<std::string, int64_t> delegation_counts() {
  const std::scoped_lock lock(delegations().mutex);
  return delegations().by_name;
}

void reset_delegation_counts() {
  const std::scoped_lock lock(delegations().mutex);
  delegations().by_name.clear();
}

}  // namespace glia
