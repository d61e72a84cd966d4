#include "trial_call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <c10/util/hash.h>

#include <cmath>
#include <mutex>
#include <unordered_set>

#include "host_kernel.h"

namespace glia {
namespace {

constexpr size_t kMostForms = 1 << 16;

// A real number counts by its sign and magnitude, so that a changing rate makes few new forms.
size_t hash_form(const c10::IValue &value) {
  if (value.isTensor()) {
    const at::Tensor &tensor = value.toTensor();
    return tensor.defined() ? c10::get_hash(tensor.scalar_type(), tensor.sizes()) : 0;
  }
  if (value.isList()) {
    size_t hash = 1;
    for (const c10::IValue &item : value.toListRef()) hash = c10::get_hash(hash, hash_form(item));
    return hash;
  }
  if (value.isDouble()) {
    const double real = value.toDouble();
    return c10::get_hash(real < 0, real == 1, std::ilogb(real));
  }
  return value.isInt() || value.isBool() || value.isString() ? c10::IValue::hash(value) : 0;
}

bool runs_on(const Operator &op, Values arguments, int filling) {
  // The modes of the calling thread have seen the real call.
  const c10::impl::ForceDispatchKeyGuard no_modes(c10::default_included_set,
                                                  c10::default_excluded_set);
  const at::DisableRecordFunctionGuard unprofiled;
  const auto make_up = [&](const at::Tensor &tensor) {
    if (!tensor.is_meta()) return tensor;
    at::Tensor made = at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type());
    return made.fill_(filling);
  };
  try {
    Stack stack;
    for (const c10::IValue &argument : arguments) stack.push_back(map_tensors(argument, make_up));
    call_host_kernel(op, stack, op.draws ? std::optional(at::mt19937()) : std::nullopt, false);
    return true;
  } catch (const std::exception &) {
    return false;
  }
}

}  // namespace

bool passes_trial_call(const Operator &op, Values arguments) {
  static std::mutex mutex;
  static auto *const passed = new std::unordered_set<size_t>;
  size_t form = c10::get_hash(op.name);
  for (const c10::IValue &argument : arguments) form = c10::get_hash(form, hash_form(argument));
  if (const std::scoped_lock lock(mutex); passed->contains(form)) return true;
  // Zeros are right as indices. A kernel that refuses them, as probabilities say, gets ones.
  if (!op.has(GLIA_QUIRK_TRUSTS_PIVOTS) && !runs_on(op, arguments, 0) && !runs_on(op, arguments, 1))
    return false;
  const std::scoped_lock lock(mutex);
  if (passed->size() == kMostForms) passed->clear();
  passed->insert(form);
  return true;
}

}  // namespace glia
