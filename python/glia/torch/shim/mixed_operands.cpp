// This runs below autograd. So a backward pass meets the same mixture, and autograd then gives each
// gradient the type of its tensor.
#include "mixed_operands.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>

namespace glia {
namespace {

bool is_xla_float(const c10::IValue &value) {
  if (!value.isTensor()) return false;
  const at::Tensor &tensor = value.toTensor();
  return tensor.defined() && tensor.is_xla() && tensor.is_floating_point();
}

struct Mixture {
  c10::ScalarType widest, result;
};

std::optional<Mixture> find_mixture(const Operator &op, Values arguments) {
  std::optional<c10::ScalarType> widest;
  std::optional<c10::ScalarType> result;
  bool differ = false;
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!is_xla_float(arguments[i])) continue;
    const c10::ScalarType dtype = arguments[i].toTensor().scalar_type();
    differ |= dtype != widest.value_or(dtype);
    widest = c10::promoteTypes(widest.value_or(dtype), dtype);
    if (!op.parameters[i].gives_type) continue;
    if (dtype != result.value_or(dtype)) return std::nullopt;
    result = dtype;
  }
  if (!widest || !differ) return std::nullopt;
  return Mixture{*widest, result.value_or(*widest)};
}

}  // namespace

bool call_in_widest_type(const Operator &op, Stack &stack) {
  const Values given = op.arguments(stack);
  const std::optional<Mixture> mixture = find_mixture(op, given);
  if (!mixture) return false;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  Stack widened;
  for (const c10::IValue &argument : given) {
    widened.push_back(is_xla_float(argument) ? argument.toTensor().to(mixture->widest) : argument);
  }
  Stack results = widened;
  op.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::XLA), &results);
  for (size_t i = 0; i < given.size(); i++) {
    if (op.parameters[i].written && is_xla_float(given[i])) {
      given[i].toTensor().copy_(widened[i].toTensor());
    }
  }
  if (const int returned = op.returned_arguments.front(); returned >= 0) {
    results.front() = given[returned];
  } else if (is_xla_float(results.front())) {
    results.front() = results.front().toTensor().to(mixture->result);
  }
  torch::jit::drop(stack, given.size());
  for (c10::IValue &result : results) stack.push_back(std::move(result));
  return true;
}

bool upload_operands(const Operator &op, Stack &stack) {
  const Values given = op.arguments(stack);
  const auto *const lazy = std::ranges::find_if(given, [](const c10::IValue &value) {
    return value.isTensor() && value.toTensor().is_xla();
  });
  if (lazy == given.end()) return false;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  bool uploaded = false;
  for (size_t i = 0; i < given.size(); i++) {
    if (!given[i].isTensor() || op.parameters[i].written) continue;
    const at::Tensor &tensor = given[i].toTensor();
    if (!tensor.is_cpu() || tensor.dim() == 0) continue;
    torch::jit::peek(stack, i, given.size()) = tensor.to(lazy->toTensor().device());
    uploaded = true;
  }
  return uploaded;
}

}  // namespace glia
