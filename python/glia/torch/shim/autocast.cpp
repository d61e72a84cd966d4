// Autocast, with CUDA's lists of operators.
//
// This is a library of its own, which registers as it is loaded: its header brings in all of ATen
// and takes as long to compile as the rest of the shim.
#include <ATen/autocast_mode.h>

#include "operator.h"

namespace {

using at::IntArrayRef, at::Scalar, at::ScalarType, at::Tensor;  // as the lists spell them

Tensor refuse_binary_cross_entropy(const Tensor & /*self*/, const Tensor & /*target*/,
                                   const std::optional<Tensor> & /*weight*/,
                                   int64_t /*reduction*/) {
  TORCH_CHECK(false,
              "binary_cross_entropy and BCELoss are unsafe to autocast. Leave out the sigmoid "
              "before them, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
}

// The lazy device's kernels are boxed, since a second set of templates would double the build.
enum class Policy : uint8_t { kLowerPrecision, kFloat32, kFloat32ByDtype, kPromote };

ScalarType widest_type(glia::Values arguments) {
  ScalarType type = at::autocast::get_autocast_dtype(c10::kXLA);
  for (const c10::IValue &argument : arguments) {
    glia::for_each_tensor(argument, [&](const Tensor &tensor) {
      type = at::autocast::prioritize(type, tensor, c10::kXLA);
    });
  }
  return type;
}

template <Policy kPolicy>
void cast_on_xla(const c10::OperatorHandle &op, glia::Stack *stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastXLA);
  const std::vector<c10::Argument> &parameters = op.schema().arguments();
  const auto first = stack->end() - std::ssize(parameters);
  ScalarType type = at::kFloat;
  if (kPolicy == Policy::kLowerPrecision) type = at::autocast::get_autocast_dtype(c10::kXLA);
  if (kPolicy == Policy::kPromote) type = widest_type(torch::jit::last(*stack, parameters.size()));
  for (auto argument = first; argument != stack->end(); ++argument) {
    if (kPolicy != Policy::kFloat32ByDtype) {
      *argument = glia::map_tensors(*argument, [&](const Tensor &tensor) {
        return at::autocast::cached_cast(type, tensor, c10::kXLA);
      });
    } else if (parameters[argument - first].name() == "dtype" && argument->isNone() &&
               at::autocast::is_eligible(first->toTensor(), c10::kXLA)) {
      *argument = type;
    }
  }
  op.callBoxed(stack);
}

template <Policy kPolicy>
void list_on_xla(torch::Library &aten, const std::string &name, const std::string &overload = "") {
  aten.impl((overload.empty() ? name : name + "." + overload).c_str(),
            torch::CppFunction::makeFromBoxedFunction<&cast_on_xla<kPolicy>>());
}

#define GLIA_NAMES(name, ...) #name __VA_OPT__(, #__VA_ARGS__)
#define GLIA_ON_XLA(policy, ...) list_on_xla<Policy::policy>(*aten, GLIA_NAMES(__VA_ARGS__));
#define GLIA_XLA_LOWER_PRECISION(...) GLIA_ON_XLA(kLowerPrecision, __VA_ARGS__)
#define GLIA_XLA_FP32(...) GLIA_ON_XLA(kFloat32, __VA_ARGS__)
#define GLIA_XLA_FP32_BY_DTYPE(...) GLIA_ON_XLA(kFloat32ByDtype, __VA_ARGS__)
#define GLIA_XLA_PROMOTE(...) GLIA_ON_XLA(kPromote, __VA_ARGS__)

void install_xla_autocast() {
  using torch::Library;
  constexpr c10::DispatchKey key = c10::DispatchKey::AutocastXLA;
  static auto *const others = new Library(Library::IMPL, "_", key, __FILE__, __LINE__);
  static auto *const aten = new Library(Library::IMPL, "aten", key, __FILE__, __LINE__);
  others->fallback(torch::CppFunction::makeFallthrough());
  AT_FORALL_LOWER_PRECISION_FP(GLIA_XLA_LOWER_PRECISION)
  AT_FORALL_FP32(GLIA_XLA_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(GLIA_XLA_FP32_BY_DTYPE)
  AT_FORALL_PROMOTE(GLIA_XLA_PROMOTE)
  GLIA_XLA_FP32(norm, Scalar)
  GLIA_XLA_FP32(norm, ScalarOpt_dim)
  GLIA_XLA_FP32(binary_cross_entropy)
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(glia, library) {
  library.def("install_xla_autocast() -> ()", install_xla_autocast);
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFallthrough());
}

#define GLIA_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define GLIA_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define GLIA_FP32_BY_DTYPE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define GLIA_PROMOTE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(GLIA_LOWER_PRECISION)
  AT_FORALL_FP32(GLIA_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(GLIA_FP32_BY_DTYPE)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(GLIA_PROMOTE)
  m.impl("binary_cross_entropy", TORCH_FN(refuse_binary_cross_entropy));
}
