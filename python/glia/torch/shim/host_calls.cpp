#include "host_calls.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <mutex>

#include "aliases.h"
#include "delegate.h"
#include "host_kernel.h"
#include "status.h"
#include "storage.h"
#include "values.h"

namespace glia {
namespace {

// Norms and embedding bags keep results for their backward whose shapes and types differ between
// the CPU kernel and the meta kernel.
bool meta_kernel_foretells(const Operator &op) {
  const auto is_named = [&](const char *part) { return op.name.find(part) != std::string::npos; };
  return op.returned_arguments.size() < 2 || !(is_named("_norm") || is_named("embedding_bag"));
}

at::Tensor to_meta(const at::Tensor &tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::detail::empty_strided_meta(tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

at::Tensor to_kept(const at::Tensor &tensor) {
  if (!tensor.is_cpu()) return to_meta(tensor);
  at::Tensor copy = tensor.clone();
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    copy.unsafeGetTensorImpl()->set_wrapped_number(true);
  }
  return copy;
}

template <typename Change>
Stack map_arguments(Values arguments, c10::Device device, const Change &change) {
  Stack mapped;
  for (const c10::IValue &argument : arguments) {
    mapped.push_back(argument.isDevice() ? device : map_tensors(argument, change));
  }
  return mapped;
}

// Calls `visit` with every tensor among the results, undefined ones too.
template <typename Visit>
void for_each_result(Values results, const Visit &visit) {
  for (const c10::IValue &result : results) {
    if (result.isList()) {
      for_each_result(result.toListRef(), visit);
    } else {
      visit(result.isNone() ? at::Tensor() : result.toTensor());
    }
  }
}

void add_view(const at::Tensor &tensor, std::vector<glia_view_t> &views) {
  TORCH_CHECK(to_view(tensor, views.emplace_back()) >= 0, "a graph cannot hold this tensor");
}

at::Tensor alias_view(const glia_view_t &view, void *memory) {
  int64_t end = view.offset + 1;
  for (int d = 0; d < view.ndim; d++)
    end += std::max<int64_t>(view.shape[d] - 1, 0) * view.stride[d];
  const int64_t bytes = end * glia_dtype_size(static_cast<glia_dtype_t>(view.dtype));
  return view_storage(borrow_memory(memory, glia_view_count(&view) == 0 ? 0 : bytes, false), view);
}

void run_host_call(const HostCall &call, const glia_view_t *views, void *const *memory,
                   int output_count) {
  // Whatever modes the thread that runs the queue is in, they are not this call's.
  const c10::impl::ForceDispatchKeyGuard no_modes(c10::default_included_set,
                                                  c10::default_excluded_set);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  int next = output_count;
  const auto next_alias = [&] {
    const int k = next++;
    return alias_view(views[k], memory[k]);
  };
  Stack stack = map_arguments(call.arguments, c10::kCPU, [&](const at::Tensor &tensor) {
    return tensor.is_meta() ? next_alias() : tensor;
  });
  call_host_kernel(call.op, stack);

  next = 0;
  size_t position = 0;
  for_each_result(stack, [&](const at::Tensor &result) {
    if (!call.is_new.at(position++)) return;
    const at::Tensor output = next_alias();
    if (!result.defined() || output.numel() == 0) {
      output.zero_();
      return;
    }
    TORCH_CHECK(result.sizes() == output.sizes(), "its CPU kernel gave the shape ", result.sizes(),
                ", but its meta kernel ", output.sizes());
    output.copy_(result);
  });
  count_delegation(call.op.name);
}

glia_status_t call_back(int64_t address, const glia_view_t *views, void *const *memory,
                        int output_count, int /*view_count*/, char *message, size_t message_bytes) {
  const HostCall &call = *std::bit_cast<const HostCall *>(address);
  const auto fail = [&](glia_status_t status, const char *cause) {
    (void)std::snprintf(message, message_bytes, "%s: %s", call.op.name.c_str(), cause);
    return status;
  };
  try {
    run_host_call(call, views, memory, output_count);
    return GLIA_OK;
  } catch (const c10::IndexError &error) {
    return fail(GLIA_BAD_INDEX, error.msg().c_str());
  } catch (const c10::Error &error) {
    return fail(GLIA_BAD_VALUE, error.msg().c_str());
  } catch (const std::exception &error) {
    return fail(GLIA_SYSTEM, error.what());
  }
}

}  // namespace

void record_host_call(const Operator &op, Stack &stack, HostCalls &calls) {
  TORCH_CHECK(!op.draws && meta_kernel_foretells(op), op.name, " cannot be captured");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const Values arguments = op.arguments(stack);
  const c10::Device device = common_device(op, arguments);
  const Stack meta_arguments = map_arguments(arguments, c10::kMeta, to_meta);
  Stack results = meta_arguments;
  op.handle.callBoxed(results);

  HostCall call{.op = op, .arguments = map_arguments(arguments, c10::kCPU, to_kept), .is_new = {}};
  std::vector<glia_view_t> views;
  for (size_t i = 0; i < results.size(); i++) {
    const int returned = op.returned_arguments[i];
    const auto allocate = [&](const at::Tensor &meta) {
      const size_t bytes =
          at::detail::computeStorageNbytes(meta.sizes(), meta.strides(), meta.itemsize());
      at::Tensor tensor = make_tensor(allocate_storage(bytes, device), meta.scalar_type(),
                                      meta.sizes(), meta.strides(), 0);
      add_view(tensor, views);
      return tensor;
    };
    results[i] = returned >= 0 ? arguments[returned] : map_tensors(results[i], allocate);
    for_each_result(results[i], [&](const at::Tensor &tensor) {
      call.is_new.push_back(returned < 0 && tensor.defined());
    });
  }
  const auto add_device_view = [&](const at::Tensor &tensor) {
    if (!tensor.is_cpu()) add_view(tensor, views);
  };
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!op.parameters[i].written) continue;
    if (arguments[i].isTensor() && arguments[i].toTensor().defined()) {
      arguments[i].toTensor().resize_(meta_arguments[i].toTensor().sizes());
    }
    for_each_tensor(arguments[i], add_device_view);
  }
  const auto output_count = static_cast<int>(views.size());
  TORCH_CHECK(output_count > 0, op.name, " has no result, so a graph would drop it");
  for (const c10::IValue &argument : arguments) for_each_tensor(argument, add_device_view);

  const auto address = std::bit_cast<int64_t>(&calls.emplace_back(std::move(call)));
  check(
      glia_capture_host_call(address, views.data(), output_count, static_cast<int>(views.size())));
  torch::jit::drop(stack, arguments.size());
  stack.insert(stack.end(), results.begin(), results.end());
}

void retire_host_calls(HostCalls calls) {
  static std::mutex mutex;
  static auto *const retired = new HostCalls;
  const std::scoped_lock lock(mutex);
  retired->splice(retired->end(), calls);
  if (glia_queue_is_idle()) retired->clear();
}

void register_host_caller() {
  glia_set_host_caller(call_back);
}

}  // namespace glia
