#include "host_kernel.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>

#include "values.h"

namespace glia {
namespace {

// The fused optimizers' CPU kernels take every list to be shaped like the first, unchecked.
void check_shapes_agree(const Operator &op, const Stack &stack) {
  const Values first = stack[0].toListRef();
  for (size_t i = 1; i < stack.size(); i++) {
    const std::string &name = op.handle.schema().arguments()[i].name();
    if (!stack[i].isTensorList() || op.parameters[i].holds_step_counts) continue;
    const Values list = stack[i].toListRef();
    TORCH_CHECK(list.empty() || list.size() == first.size(), op.name, ": there are ", first.size(),
                " parameters, but ", list.size(), " ", name);
    for (size_t n = 0; n < list.size(); n++) {
      const c10::IntArrayRef wanted = first[n].toTensor().sizes();
      TORCH_CHECK(list[n].toTensor().sizes() == wanted, op.name, ": ", name, "[", n, "] has shape ",
                  list[n].toTensor().sizes(), ", but its parameter has ", wanted);
    }
  }
}

// The CTC kernel indexes by its targets unchecked. Padding may hold anything, and wrong shapes are
// the kernel's to name.
void check_ctc_targets(const Stack &stack) {
  const at::Tensor &scores = stack[0].toTensor();
  at::Tensor targets = stack[1].toTensor();
  if (scores.dim() != 3) return;
  if (targets.dim() == 2) {
    const auto count = stack[3].isTensor() ? stack[3].toTensor().numel()
                                           : static_cast<int64_t>(stack[3].toListRef().size());
    if (count != targets.size(0)) return;
    targets = targets.clone();
    for (int64_t n = 0; n < count; n++) {
      const int64_t length = stack[3].isTensor() ? stack[3].toTensor().flatten()[n].item().toLong()
                                                 : stack[3].toListRef()[n].toInt();
      targets[n].slice(0, length).zero_();
    }
  }
  if (targets.numel() == 0) return;
  for (const at::Tensor &extreme : {targets.min(), targets.max()}) {
    const int64_t target = extreme.item().toLong();
    TORCH_CHECK_INDEX(target >= 0 && target < scores.size(2), "ctc_loss: Target ", target,
                      " is out of bounds: there are ", scores.size(2), " classes");
  }
}

// The 16-bit type of the call's floating-point tensors, if they all have it and the kernel lacks
// it.
std::optional<c10::ScalarType> missing_half_type(const Operator &op, const Stack &stack) {
  if (!op.has(GLIA_QUIRK_LACKS_HALF)) return std::nullopt;
  std::optional<c10::ScalarType> found;
  bool agree = true;
  for (const c10::IValue &argument : stack) {
    for_each_tensor(argument, [&](const at::Tensor &tensor) {
      if (!tensor.is_floating_point()) return;
      agree &= found.value_or(tensor.scalar_type()) == tensor.scalar_type();
      found = tensor.scalar_type();
    });
  }
  return agree && (found == at::kHalf || found == at::kBFloat16) ? found : std::nullopt;
}

// Runs the kernel on `stand_in(tensor)` for each tensor, and carries what it writes back.
template <typename StandIn>
void call_on_stand_ins(const Operator &op, Stack &stack, const StandIn &stand_in) {
  const Stack given = stack;
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (size_t i = 0; i < stack.size(); i++) {
    stack[i] = map_tensors(stack[i], [&](const at::Tensor &tensor) {
      at::Tensor other = stand_in(tensor);
      if (op.parameters[i].written && !other.is_same(tensor)) written.emplace_back(tensor, other);
      return other;
    });
  }
  op.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  for (const auto &[tensor, other] : written) tensor.resize_(other.sizes()).copy_(other);
  for (size_t i = 0; i < stack.size(); i++) {
    if (op.returned_arguments[i] >= 0) stack[i] = given[op.returned_arguments[i]];
  }
}

void call_in_float32(const Operator &op, Stack &stack, c10::ScalarType half) {
  const auto convert_to = [](c10::ScalarType dtype) {
    return [dtype](const at::Tensor &tensor) {
      return tensor.is_floating_point() ? tensor.to(dtype) : tensor;
    };
  };
  call_on_stand_ins(op, stack, convert_to(at::kFloat));
  for (c10::IValue &result : stack) result = map_tensors(result, convert_to(half));
}

void call_with_workarounds(const Operator &op, Stack &stack) {
  if (op.has(GLIA_QUIRK_TRUSTS_CTC_TARGETS)) check_ctc_targets(stack);
  if (op.has(GLIA_QUIRK_IGNORES_STRIDES)) {
    check_shapes_agree(op, stack);
    call_on_stand_ins(op, stack, [](const at::Tensor &tensor) { return tensor.contiguous(); });
  } else if (const auto half = missing_half_type(op, stack)) {
    call_in_float32(op, stack, *half);
  } else {
    op.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  }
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
  call_with_workarounds(op, stack);
}

Stack written_arguments(const Operator &op, const Stack &stack) {
  Stack written;
  for (size_t i = 0; i < stack.size(); i++) {
    if (op.parameters[i].written) written.push_back(stack[i]);
  }
  return written;
}

}  // namespace

void call_host_kernel(const Operator &op, Stack &stack, const std::optional<at::mt19937> &engine,
                      bool lazy) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  try {
    const Stack written = lazy ? written_arguments(op, stack) : Stack();
    if (engine) {
      call_with_engine(op, stack, *engine);
    } else {
      call_with_workarounds(op, stack);
    }
    if (!lazy) return;
    for (const c10::IValue &value : written) for_each_tensor(value, round_as_held);
    for (const c10::IValue &value : stack) for_each_tensor(value, round_as_held);
  } catch (const c10::Error &error) {
    // The CPU's allocator throws a plain error, known only by its words.
    const size_t words = error.msg().find("can't allocate memory");
    TORCH_CHECK_WITH(OutOfMemoryError, words == std::string::npos,
                     "the host is out of memory: ", op.name, " ", error.msg().substr(words));
    throw;
  }
}

}  // namespace glia
