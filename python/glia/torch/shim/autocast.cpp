// Autocast on both devices: one kernel, which casts by the policy of its operator's list.
//
// This is a library of its own, which registers as it is loaded: its header brings in all of ATen,
// and so is slow to compile.
#include <ATen/autocast_mode.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include "api/operators.h"
#include "operator.h"

namespace glia {
namespace {

class AutocastKernel final : public c10::OperatorKernel {
 public:
  AutocastKernel(c10::DeviceType device, glia_autocast_policy_t policy)
      : device_(device), policy_(policy) {}

  void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet /*keys*/, Stack *stack) const {
    TORCH_CHECK(policy_ != GLIA_AUTOCAST_UNSAFE || device_ == c10::kXLA,
                "binary_cross_entropy and BCELoss are unsafe to autocast. Leave out the sigmoid "
                "before them, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(
        at::autocast::get_autocast_dispatch_key_from_device_type(device_));
    const std::vector<c10::Argument> &parameters = op.schema().arguments();
    const auto first = stack->end() - std::ssize(parameters);
    const c10::ScalarType type = type_for(parameters, torch::jit::last(*stack, parameters.size()));
    for (auto argument = first; argument != stack->end(); ++argument) {
      if (policy_ != GLIA_AUTOCAST_FLOAT32_RESULT) {
        *argument = map_tensors(*argument, [&](const at::Tensor &tensor) {
          return at::autocast::cached_cast(type, tensor, device_);
        });
      } else if (parameters[argument - first].name() == "dtype" && argument->isNone() &&
                 at::autocast::is_eligible(first->toTensor(), device_)) {
        *argument = type;
      }
    }
    op.callBoxed(stack);
  }

 private:
  c10::ScalarType type_for(const std::vector<c10::Argument> &parameters, Values arguments) const {
    c10::ScalarType type = at::autocast::get_autocast_dtype(device_);
    if (policy_ == GLIA_AUTOCAST_LOWER) return type;
    if (policy_ != GLIA_AUTOCAST_WIDEST) return at::kFloat;
    for (size_t i = 0; i < arguments.size(); i++) {
      // As in PyTorch's own kernels, an optional tensor such as a bias has no say.
      if (parameters[i].type()->kind() == c10::TypeKind::OptionalType) continue;
      for_each_tensor(arguments[i], [&](const at::Tensor &tensor) {
        type = at::autocast::prioritize(type, tensor, device_);
      });
    }
    return type;
  }

  c10::DeviceType device_;
  glia_autocast_policy_t policy_;
};

// Once for each device. The registrations last as long as the process.
template <c10::DeviceType kDevice>
void install_autocast() {
  using torch::Library;
  const c10::DispatchKey key = at::autocast::get_autocast_dispatch_key_from_device_type(kDevice);
  static auto *const others = new Library(Library::IMPL, "_", key, __FILE__, __LINE__);
  static auto *const aten = new Library(Library::IMPL, "aten", key, __FILE__, __LINE__);
  others->fallback(torch::CppFunction::makeFallthrough());
  for (int list = 0; list < GLIA_AUTOCAST_POLICY_COUNT; list++) {
    const auto policy = static_cast<glia_autocast_policy_t>(list);
    for (int i = 0; const char *name = glia_autocast_operator(policy, i); i++) {
      const c10::OperatorName full = torch::jit::parseName(std::string("aten::") + name);
      if (!c10::Dispatcher::singleton().findSchema(full)) {
        continue;  // an operator of a later PyTorch
      }
      aten->impl(name, torch::CppFunction::makeFromBoxedFunctor(
                           std::make_unique<AutocastKernel>(kDevice, policy)));
    }
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(glia, library) {
  install_autocast<c10::kPrivateUse1>();
  library.def("install_xla_autocast() -> ()", install_autocast<c10::kXLA>);
}

}  // namespace glia
