// Passes every operator call that touches the device on to `glia check`, with its line.
//
// It is one of PyTorch's RecordFunction observers, so it sees composite operators and collectives
// too, and costs nothing until it is added.
#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <atomic>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../device.h"
#include "../exports.h"
#include "../values.h"
#include "frames.h"

namespace glia {
namespace {

std::atomic<bool> observing;

// ---- Operators ----

struct Argument {
  std::string name;
  bool written;
  bool is_scalar;  // which reaches a kernel as data, whereas an int or a bool is compiled in
};

struct Described {
  std::string name;
  uint32_t traits = 0;
  int flags = 0;
  uint64_t hash = 0;
  std::vector<Argument> arguments;
};

Described describe(const c10::OperatorHandle &op) {
  const c10::FunctionSchema &schema = op.schema();
  const std::string full = c10::toString(op.operator_name());
  const bool is_composite =
      op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
      !op.hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1);
  const bool is_view = op.hasTag(at::Tag::inplace_view) ||
                       std::ranges::any_of(schema.returns(), [](const c10::Argument &result) {
                         return result.alias_info() != nullptr && !result.alias_info()->isWrite();
                       });
  std::vector<Argument> arguments;
  for (const c10::Argument &argument : schema.arguments()) {
    const c10::AliasInfo *alias = argument.alias_info();
    arguments.push_back({argument.name(), alias != nullptr && alias->isWrite(),
                         argument.type()->str().starts_with("Scalar")});
  }
  return {schema.name(), glia_check_traits(full.c_str()),
          (is_composite || !full.starts_with("aten::") ? GLIA_SEEN_COMPOSITE : 0) |
              (is_view ? GLIA_SEEN_VIEW : 0),
          std::hash<std::string>()(full), std::move(arguments)};
}

// Null for what is no operator, such as an autograd.Function. The result lasts for ever.
const Described *described(const at::RecordFunction &record) {
  static std::mutex mutex;
  static auto *const all = new std::unordered_map<c10::OperatorName, Described>;
  thread_local std::unordered_map<c10::OperatorName, const Described *> known;
  std::optional<c10::OperatorName> name = record.operator_name();
  if (!name) return nullptr;
  const Described *&found = known[*name];
  if (found != nullptr) return found;
  const auto op = c10::Dispatcher::singleton().findSchema(*name);
  if (!op) return nullptr;
  const std::scoped_lock lock(mutex);
  return found = &all->try_emplace(*name, describe(*op)).first->second;
}

// ---- Values ----

// Subclasses, fake tensors and functorch's wrappers pass their calls on to plain tensors.
bool is_wrapper(const at::Tensor &tensor) {
  constexpr c10::DispatchKeySet wrappers(
      {c10::DispatchKey::Python, c10::DispatchKey::Functionalize});
  return tensor.key_set().has_any(wrappers) ||
         tensor.key_set().has_any(c10::functorch_transforms_ks);
}

bool involves_device(const c10::IValue &value) {
  if (value.isTensor()) return value.toTensor().defined() && is_ours(value.toTensor());
  if (value.isDevice()) return is_ours(value.toDevice().type());
  return value.isList() && !value.isIntList() &&
         std::ranges::any_of(value.toListRef(), involves_device);
}

uint8_t dtype_of(c10::ScalarType dtype) {
  if (dtype == at::kFloat8_e4m3fn) return GLIA_E4M3FN;
  if (dtype == at::kFloat8_e4m3fnuz || dtype == at::kFloat8_e5m2fnuz) return GLIA_FNUZ;
  const std::optional<glia_dtype_t> own = to_glia_dtype(dtype);
  return own ? static_cast<uint8_t>(*own) : static_cast<uint8_t>(GLIA_OTHER_DTYPE);
}

glia_view_t view_of(const at::Tensor &tensor) {
  glia_view_t view{.buffer = GLIA_ABSENT, .dtype = dtype_of(tensor.scalar_type())};
  if (tensor.is_nested() || tensor.layout() != at::kStrided) return view;
  view.ndim = std::min<int64_t>(tensor.dim(), GLIA_MAX_DIMS);
  std::copy_n(tensor.sizes().begin(), view.ndim, view.shape);
  std::copy_n(tensor.strides().begin(), view.ndim, view.stride);
  glia_buffer_place_t place;
  if (!is_ours(tensor) || !tensor.has_storage() ||
      !glia_buffer_locate(tensor.storage().data(), &place)) {
    return view;
  }
  view.buffer = place.buffer;
  view.offset = tensor.storage_offset() + (place.offset / tensor.element_size());
  int64_t last = view.offset;
  for (int d = 0; d < view.ndim; d++) last += (view.shape[d] - 1) * view.stride[d];
  // Its values are not looked at if its storage has been shrunk.
  if (tensor.numel() > 0 && (last + 1) * tensor.element_size() > place.bytes) {
    view.dtype = GLIA_OTHER_DTYPE;
  }
  return view;
}

class Call final : public at::ObserverContext {
 public:
  Call(const Described &op, c10::ArrayRef<const c10::IValue> arguments) {
    seen_.name = op.name.c_str();
    seen_.traits = op.traits;
    seen_.flags = op.flags | (at::autocast::is_autocast_enabled(kNeuron) ? GLIA_SEEN_AUTOCAST : 0);
    seen_.constants = op.hash;
    seen_.device = -1;
    for (size_t i = 0; i < arguments.size() && i < op.arguments.size(); i++) {
      add_tensors(arguments[i], static_cast<int>(i), op.arguments[i].written);
      add_other(arguments[i], op.arguments[i], i);
    }
    seen_.argument_count = static_cast<int>(tensors_.size());
    seen_.device = std::max(seen_.device, 0);
  }

  void add_tensors(const c10::IValue &value, int position, bool written) {
    for_each_tensor(value, [&](const at::Tensor &tensor) {
      has_wrapper_ |= is_wrapper(tensor);
      if (has_wrapper_ || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
      if (is_ours(tensor)) note_device(tensor.device());
      tensors_.push_back({view_of(tensor), position, written});
    });
  }

  bool has_wrapper() const { return has_wrapper_; }

  glia_seen_call_t &seen() {
    seen_.tensors = tensors_.data();
    seen_.tensor_count = static_cast<int>(tensors_.size());
    return seen_;
  }

  int state = 0;
  bool is_collective = false;

 private:
  void note_device(c10::Device device) {
    if (device.is_xla()) seen_.flags |= GLIA_SEEN_LAZY;
    if (seen_.device >= 0) return;
    if (!device.has_index()) device = c10::impl::getDeviceGuardImpl(kNeuron)->getDevice();
    seen_.device = static_cast<unsigned char>(device.index());
  }

  void add_other(const c10::IValue &value, const Argument &argument, size_t position) {
    double number = 0;
    const auto add = [&](int64_t integer) {
      if (!argument.is_scalar) seen_.constants = c10::hash_combine(seen_.constants, integer);
    };
    if (value.isDouble()) {
      number = value.toDouble();
    } else if (value.isInt() || value.isBool()) {
      const int64_t integer = value.isInt() ? value.toInt() : int64_t{value.toBool()};
      add(integer);
      number = static_cast<double>(integer);
      if (argument.name == "dim") seen_.dimension = integer;
      if (argument.name == "stable" && integer != 0) seen_.flags |= GLIA_SEEN_STABLE;
    } else if (value.isIntList()) {
      for (const int64_t integer : value.toIntList()) {
        add(integer);
        number = std::max(number, static_cast<double>(integer));
      }
    } else if (value.isDevice() && is_ours(value.toDevice().type())) {
      note_device(value.toDevice());
    } else if (value.isGenerator()) {
      const at::Generator generator = value.toGenerator();
      if (generator.defined() && generator.device().type() == kNeuron &&
          generator != at::globalContext().defaultGenerator(generator.device())) {
        seen_.flags |= GLIA_SEEN_OWN_GENERATOR;
      }
    }
    if (position < GLIA_SEEN_NUMBERS) seen_.numbers[position] = number;
  }

  glia_seen_call_t seen_{};
  c10::SmallVector<glia_seen_tensor_t, 6> tensors_;
  bool has_wrapper_ = false;
};

// ---- Sites ----

// Autograd numbers its nodes, and tells the number to the call that makes one and to its backward.
struct Forward {
  int64_t sequence = -1;
  glia_site_t site{};
};

struct Backward {
  glia_site_t forward, caller;
};

constexpr size_t kKeptForwards = 1 << 16;

thread_local std::vector<Forward> forwards;
thread_local std::vector<Backward> backwards;
thread_local bool inside_kernel;

Forward &forward_of(int64_t sequence) {
  forwards.resize(kKeptForwards);
  return forwards[sequence % kKeptForwards];
}

// Under a backward node, the line is its forward's unless Python has been entered again.
glia_site_t site_of(glia_site_t found, int &flags) {
  if (!backwards.empty() && found.file == backwards.back().caller.file &&
      found.line == backwards.back().caller.line) {
    found = backwards.back().forward;
  }
  glia_site_t node;
  const int node_flags = glia_check_get_node(&node);
  if (node_flags == 0) return found;
  flags |= node_flags;
  if (node.file == 0) {
    node.file = found.file;
    node.line = found.line;
  }
  node.backward |= static_cast<int32_t>(!backwards.empty());
  return node;
}

std::unique_ptr<at::ObserverContext> backward_begins(const at::RecordFunction &record) {
  const glia_site_t caller = observing ? read_frames().site : glia_site_t{};
  glia_site_t forward = caller;
  if (record.seqNr() >= 0 && forward_of(record.seqNr()).sequence == record.seqNr()) {
    forward = forward_of(record.seqNr()).site;
  }
  forward.backward = 1;
  backwards.push_back({forward, caller});
  return nullptr;
}

void backward_ends(const at::RecordFunction & /*record*/, at::ObserverContext * /*context*/) {
  if (!backwards.empty()) backwards.pop_back();
}

// ---- Collectives ----

bool is_on_our_back_end(c10d::ProcessGroup &group, c10::DeviceType type) {
  if (!group.hasBackendForDeviceType(type)) return false;
  const auto backend = group.getBackend(type);
  return is_ours(type) ||
         (group.hasBackendForDeviceType(kNeuron) && backend == group.getBackend(kNeuron));
}

bool report_collective(const Described &op, c10::ArrayRef<const c10::IValue> arguments,
                       Call &call) {
  const bool on_device = std::ranges::any_of(arguments, involves_device);
  const bool is_lazy = (call.seen().flags & GLIA_SEEN_LAZY) != 0;
  glia_seen_collective_t collective{.function = "", .reduce_op = -1};
  for (size_t i = 0; i < arguments.size() && i < op.arguments.size(); i++) {
    const std::string &name = op.arguments[i].name;
    if (name == "process_group") {
      const auto group = arguments[i].toCustomClass<c10d::ProcessGroup>();
      if (!is_lazy && !is_on_our_back_end(*group, on_device ? kNeuron : c10::kCPU)) return false;
      collective.group_size = group->getSize();
    } else if (name == "reduce_op") {
      collective.reduce_op = arguments[i].toCustomClass<c10d::ReduceOp>()->op_;
    } else if (name.ends_with("split_sizes")) {
      const std::vector<int64_t> sizes = arguments[i].toIntVector();
      collective.uneven |= std::ranges::adjacent_find(sizes, std::not_equal_to()) != sizes.end();
    }
  }
  if (collective.group_size == 0) return false;
  const Frames frames = read_frames();
  collective.function = frames.collective;
  call.seen().site = site_of(frames.site, call.seen().flags);
  glia_check_collective(&call.seen(), &collective);
  return true;
}

// ---- Calls ----

bool is_tracing() {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)
      .has_value();
}

std::unique_ptr<at::ObserverContext> call_begins(const at::RecordFunction &record) {
  if (inside_kernel || !observing) return nullptr;
  const bool is_collective = std::string_view(record.name()).starts_with("c10d::");
  const c10::ArrayRef<const c10::IValue> arguments = record.inputs();
  if ((!is_collective && std::ranges::none_of(arguments, involves_device)) || is_tracing()) {
    return nullptr;
  }
  const Described *op = described(record);
  // A view matters only for its line, should its gradient be computed.
  const bool is_judged = op != nullptr && (is_collective || (op->flags & GLIA_SEEN_VIEW) == 0);
  if (!is_judged && record.seqNr() < 0) return nullptr;
  auto call = is_judged ? std::make_unique<Call>(*op, arguments) : nullptr;
  if (call && is_collective) {
    if (call->has_wrapper() || !report_collective(*op, arguments, *call)) return nullptr;
    inside_kernel = call->is_collective = true;
    return call;
  }
  int flags = 0;
  const glia_site_t site = site_of(read_frames().site, flags);
  if (record.seqNr() >= 0) forward_of(record.seqNr()) = {record.seqNr(), site};
  if (!call || call->has_wrapper()) return nullptr;
  call->seen().site = site;
  call->seen().flags |= flags;
  call->state = glia_check_call_begins(&call->seen());
  inside_kernel = call->state != 0;
  return call;
}

void call_ends(const at::RecordFunction &record, at::ObserverContext *context) {
  if (context == nullptr) return;
  Call &call = *static_cast<Call *>(context);
  inside_kernel = false;
  if (call.is_collective) return;
  int position = 0;
  for (const c10::IValue &result : record.outputs()) call.add_tensors(result, position++, false);
  if (!call.has_wrapper()) glia_check_call_ends(&call.seen(), call.state);
}

}  // namespace
}  // namespace glia

// Observing must stop before Python does, since it takes the GIL.
extern "C" GLIA_API void glia_shim_observe(bool on) {
  // Two observers, since one that holds a backward node's inputs would make autograd copy them.
  [[maybe_unused]] static const bool added = [] {
    at::addGlobalCallback(at::RecordFunctionCallback(glia::call_begins, glia::call_ends)
                              .needsInputs(true)
                              .needsOutputs(true)
                              .scopes({at::RecordScope::FUNCTION}));
    at::addGlobalCallback(at::RecordFunctionCallback(glia::backward_begins, glia::backward_ends)
                              .scopes({at::RecordScope::BACKWARD_FUNCTION}));
    return true;
  }();
  glia::observing = on;
}
