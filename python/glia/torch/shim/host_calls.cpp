#include "host_calls.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "aliases.h"
#include "api/tallies.h"
#include "delegate.h"
#include "device.h"
#include "frames.h"
#include "host_kernel.h"
#include "lazy_notes.h"
#include "status.h"
#include "storage.h"
#include "trial_call.h"
#include "values.h"

namespace glia {
namespace {

struct HostCall : glia_host_call_t {
  std::string title;
  // A meta tensor stands for each device tensor. Python has seen none of these tensors: a copy of
  // one that it owns may take the GIL, and the callback runs under the queue's lock.
  Stack arguments;
  // Leaves its results on the stack. False if it is still waiting for other ranks.
  std::function<bool(Stack &)> kernel;
  // Which of the results' tensors, counted through lists, are new. Their views come first.
  std::vector<bool> is_new;
};

thread_local bool is_in_host_call = false;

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
    if (argument.isGenerator()) {
      mapped.emplace_back();
    } else {
      mapped.push_back(argument.isDevice() ? device : map_tensors(argument, change));
    }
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

bool run_host_call(const HostCall &call, const glia_view_t *views, void *const *memory,
                   int output_count) {
  int next = output_count;
  const auto next_alias = [&] {
    const int k = next++;
    return alias_view(views[k], memory[k]);
  };
  Stack stack = map_arguments(call.arguments, c10::kCPU, [&](const at::Tensor &tensor) {
    return tensor.is_meta() ? next_alias() : tensor;
  });
  if (!call.kernel(stack)) return false;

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
  return true;
}

glia_status_t call_back(const glia_host_call_t *base, const glia_view_t *views, void *const *memory,
                        int output_count, char *message, size_t message_bytes) {
  const auto &call = *static_cast<const HostCall *>(base);
  return run_as_host_call(call.name, message, message_bytes,
                          [&] { return run_host_call(call, views, memory, output_count); });
}

// A call on its way to libglia.
class Recorder {
 public:
  Recorder(const std::string &name, Values arguments)
      : call_(std::make_unique<HostCall>()), arguments_(arguments) {
    call_->title = name;
    call_->name = call_->title.c_str();
    call_->run = call_back;
    call_->release = [](glia_host_call_t *call) { delete static_cast<HostCall *>(call); };
    call_->arguments = map_arguments(arguments, c10::kCPU, to_kept);
  }

  HostCall &call() { return *call_; }

  void add_tensors(const c10::IValue &value) {
    for_each_tensor(value, [&](const at::Tensor &tensor) {
      if (!tensor.is_cpu()) add_view(tensor, views_);
    });
  }

  // The tensors so far are the outputs.
  void add_inputs() {
    output_count_ = static_cast<int>(views_.size());
    for (const c10::IValue &argument : arguments_) add_tensors(argument);
  }

  bool has_outputs() const { return output_count_ > 0; }

  void record(bool lazy) {
    check(resume([&] {
      HostCall *call = call_.release();
      const glia_status_t status = glia_queue_host_call(call, views_.data(), output_count_,
                                                        static_cast<int>(views_.size()), lazy);
      if (status == GLIA_PAUSED) call_.reset(call);
      return status;
    }));
  }

 private:
  std::unique_ptr<HostCall> call_;
  Values arguments_;
  std::vector<glia_view_t> views_;
  int output_count_ = 0;
};

// Runs the meta kernel, gives the recorder the call's tensors, and returns the call's results.
Stack infer_shapes(const Operator &op, Values arguments, c10::Device device, Recorder &recorder) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const at::DisableRecordFunctionGuard unprofiled;  // as in Span (profiler.h)
  const Stack meta_arguments = map_arguments(arguments, c10::kMeta, to_meta);
  Stack results = meta_arguments;
  op.handle.callBoxed(results);
  const auto allocate = [&](const at::Tensor &meta) {
    const size_t bytes =
        at::detail::computeStorageNbytes(meta.sizes(), meta.strides(), meta.itemsize());
    return make_tensor(allocate_storage(bytes, device), meta.scalar_type(), meta.sizes(),
                       meta.strides(), 0);
  };
  for (size_t i = 0; i < results.size(); i++) {
    const int returned = op.returned_arguments[i];
    results[i] = returned >= 0 ? arguments[returned] : map_tensors(results[i], allocate);
    if (returned < 0) recorder.add_tensors(results[i]);
    for_each_result(results[i], [&](const at::Tensor &tensor) {
      recorder.call().is_new.push_back(returned < 0 && tensor.defined());
    });
  }
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!op.parameters[i].written) continue;
    if (arguments[i].isTensor() && arguments[i].toTensor().defined()) {
      // Some meta kernels also grow a tensor that is updated in place, which the CPU's refuse.
      const c10::IntArrayRef sizes = meta_arguments[i].toTensor().sizes();
      TORCH_CHECK(
          op.handle.schema().arguments()[i].is_out() || arguments[i].toTensor().sizes() == sizes,
          op.name, " would change the shape of a tensor in place");
      arguments[i].toTensor().resize_(sizes);
    }
    recorder.add_tensors(arguments[i]);
  }
  recorder.add_inputs();
  TORCH_CHECK(recorder.has_outputs(), op.name, " has no result, so a graph would drop it");
  // A dry run may have no memory for the tensors.
  TORCH_CHECK(glia_is_dry() || passes_trial_call(op, recorder.call().arguments), op.name,
              " must run at once, since its CPU kernel may refuse these arguments");
  return results;
}

void record_operator(const Operator &op, Stack &stack, c10::Device device, Recorder &recorder,
                     Stack results) {
  const Values arguments = op.arguments(stack);
  recorder.call().kernel = [op, lazy = device.is_xla(),
                            engine = draw_engine(op, arguments, device)](Stack &host) {
    call_host_kernel(op, host, engine, lazy);
    glia_tallies_add(GLIA_TALLY_DELEGATED, op.name.c_str());
    return true;
  };
  recorder.record(device.is_xla());
  op.bump_versions(arguments);
  if (device.is_xla()) note_host_call(op, arguments, results);
  torch::jit::drop(stack, arguments.size());
  for (c10::IValue &result : results) stack.push_back(std::move(result));
}

// A host call's aliases have storages of their own, so it could neither return a view nor refuse an
// output that overlaps another operand.
bool can_wait(const Operator &op, Values arguments) {
  if (!op.handle.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)) return false;
  for (const c10::Argument &result : op.handle.schema().returns()) {
    if (result.alias_info() != nullptr && !result.alias_info()->isWrite()) return false;
  }
  bool overlaps = false;
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!op.parameters[i].written || !arguments[i].isTensor()) continue;
    const at::Tensor &written = arguments[i].toTensor();
    if (!written.defined()) continue;
    overlaps |= at::has_internal_overlap(written) == at::MemOverlap::Yes;
    for (size_t j = 0; j < arguments.size(); j++) {
      for_each_tensor(arguments[j], [&](const at::Tensor &other) {
        overlaps |= j != i && other.is_alias_of(written);
      });
    }
  }
  return !overlaps && fits_a_graph(arguments) &&
         (!op.has(GLIA_QUIRK_META_DIFFERS) || glia_is_dry());
}

}  // namespace

void capture_host_call(const Operator &op, Stack &stack, c10::Device device) {
  TORCH_CHECK(!op.draws && !op.has(GLIA_QUIRK_META_DIFFERS), op.name, " cannot be captured");
  const Values arguments = op.arguments(stack);
  Recorder recorder(op.name, arguments);
  record_operator(op, stack, device, recorder, infer_shapes(op, arguments, device, recorder));
}

bool queue_host_call(const Operator &op, Stack &stack, c10::Device device) {
  const Values arguments = op.arguments(stack);
  if (!(device.is_xla() || glia_is_dry()) || !can_wait(op, arguments)) return false;
  Recorder recorder(op.name, arguments);
  Stack results;
  try {
    results = infer_shapes(op, arguments, device, recorder);
  } catch (const c10::OutOfMemoryError &) {
    throw;
  } catch (const std::exception &error) {
    // A meta kernel may be Python. If the call itself is wrong, the CPU kernel says why.
    if (can_describe_python_errors() &&
        std::string_view(error.what()).starts_with("KeyboardInterrupt"))
      throw;
    return false;
  }
  record_operator(op, stack, device, recorder, std::move(results));
  return true;
}

bool fits_a_graph(Values arguments) {
  bool fits = true;
  for (const c10::IValue &argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor &tensor) {
      glia_view_t view;
      fits = fits && (tensor.is_cpu() || to_view(tensor, view) >= 0);
    });
  }
  return fits;
}

void queue_collective(const std::string &name, Values arguments, std::function<bool(Stack &)> run) {
  Recorder recorder(name, arguments);
  recorder.call().communicates = true;
  recorder.call().kernel = [run = std::move(run)](Stack &stack) {
    const c10::IValue updated = stack.front();
    if (!run(stack)) return false;
    for_each_tensor(updated, round_as_held);
    stack.clear();
    return true;
  };
  recorder.add_tensors(arguments.front());
  recorder.add_inputs();
  recorder.record(/*lazy=*/true);
  note_collective(name, arguments, /*waits=*/true);
}

at::Tensor alias_view(const glia_view_t &view, void *memory) {
  int64_t end = view.offset + 1;
  for (int d = 0; d < view.ndim; d++)
    end += std::max<int64_t>(view.shape[d] - 1, 0) * view.stride[d];
  const int64_t bytes = end * glia_dtype_size(static_cast<glia_dtype_t>(view.dtype));
  return view_storage(borrow_memory(memory, glia_view_count(&view) == 0 ? 0 : bytes, false), view);
}

glia_status_t run_as_host_call(const char *name, char *message, size_t message_bytes,
                               c10::function_ref<bool()> work) {
  // Whatever modes the thread that runs the queue is in, they are not this call's.
  const c10::impl::ForceDispatchKeyGuard no_modes(c10::default_included_set,
                                                  c10::default_excluded_set);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const at::DisableRecordFunctionGuard unprofiled;  // it is one kernel
  is_in_host_call = true;
  const auto leave = c10::make_scope_exit([] { is_in_host_call = false; });
  const auto fail = [&](glia_status_t status, const char *cause) {
    (void)std::snprintf(message, message_bytes, "%s: %s", name, cause);
    return status;
  };
  try {
    return work() ? GLIA_OK : GLIA_PAUSED;
  } catch (const c10::IndexError &error) {
    return fail(GLIA_BAD_INDEX, error.msg().c_str());
  } catch (const c10::Error &error) {
    return fail(GLIA_BAD_VALUE, error.msg().c_str());
  } catch (const std::exception &error) {
    return fail(GLIA_SYSTEM, error.what());
  }
}

bool in_host_call() {
  return is_in_host_call;
}

}  // namespace glia
