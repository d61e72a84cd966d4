// The process-group back end. It serves CPU tensors too, so that a barrier or an object collective
// is checked against the device's collectives, and cannot pass them by and hang.
//
// The CPU collectives of other threads, such as those of an asynchronous checkpoint, come in no
// fixed order with the training's. They have a channel of their own.
#include <unistd.h>

#include <torch/library.h>
#include <thread>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../device.h"
#include "../host_calls.h"
#include "../status.h"
#include "calls.h"
#include "lazy.h"
#include "transfers.h"

namespace glia {
namespace {

using c10d::OpType;
using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using Handle = c10::intrusive_ptr<c10d::Work>;

// How long a rank that leaves waits for the collectives and sends that nobody waited for.
constexpr Milliseconds kParting(10000);

template <typename Item>
const Item &sole(const std::vector<Item> &items) {
  TORCH_CHECK_VALUE(items.size() == 1,
                    "a rank has one device, so expected one tensor or list, not ", items.size());
  return items.front();
}

// What outlives a back end for as long as threads use it.
struct Connections {
  std::shared_ptr<Wire> wire;
  std::shared_ptr<Channel> main, side;
  std::unique_ptr<Transfers> transfers;
  pid_t process = getpid();

  void finish(Deadline deadline) const {
    if (process != getpid()) return;
    main->await_idle(time_until(deadline));
    side->await_idle(time_until(deadline));
    transfers->await_sends(deadline);
  }

  void close() const {
    if (process != getpid()) return;
    main->close();
    side->close();
    wire->abort();
  }
};

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Connections>> items;
};

Registry &registry() {
  static auto *const all = new Registry;
  return *all;
}

std::vector<std::shared_ptr<Connections>> live_connections() {
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().items, [](const auto &item) { return item.expired(); });
  std::vector<std::shared_ptr<Connections>> live;
  for (const auto &item : registry().items) {
    if (auto held = item.lock(); held && held->process == getpid()) live.push_back(std::move(held));
  }
  return live;
}

class Backend final : public c10d::Backend {
 public:
  Backend(const std::shared_ptr<Wire> &wire, Milliseconds timeout)
      : c10d::Backend(wire->rank(), wire->size()),
        options_(c10::make_intrusive<Options>("neuron", timeout)),
        calls_(rank_, size_),
        connections_(std::make_shared<Connections>()) {
    connections_->wire = wire;
    connections_->transfers = std::make_unique<Transfers>(wire);
    connections_->main = std::make_shared<Channel>(wire, kFirstOwnTag);
    connections_->side = std::make_shared<Channel>(wire, kFirstOwnTag + 1);
    const std::scoped_lock lock(registry().mutex);
    registry().items.push_back(connections_);
  }
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  ~Backend() override { connections_->close(); }

  // All ranks call this together.
  glia_host_place_t connect() {
    connections_->main->connect(options_->timeout);
    connections_->side->connect(options_->timeout);
    return connections_->main->place();
  }

  // NOLINTNEXTLINE(readability-const-return-type): PyTorch's signature
  const std::string getBackendName() const override { return "neuron"; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setTimeout(Milliseconds timeout) override { options_->timeout = timeout; }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return submitted_; }
  void abort() override { connections_->close(); }

  void shutdown() override {
    finish_lazy_collectives_unless_interrupted();
    connections_->finish(std::chrono::steady_clock::now() + kParting);
    connections_->close();
  }

  Handle barrier(const c10d::BarrierOptions &options) override {
    Channel &channel = *connections().main;
    if (on_main_thread() && glia_devices_started()) synchronize();
    Handle work = submit(OpType::BARRIER, "neuron:barrier", {}, options, {calls_.barrier()});
    if (on_main_thread() && !options.asyncOp) channel.raise_unheard();
    return work;
  }

  Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override {
    return submit(OpType::BROADCAST, "neuron:broadcast", tensors, options,
                  {calls_.broadcast(sole(tensors), options.rootRank)});
  }

  Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
    if (sole(tensors).is_sparse()) return connections().wire->gloo()->allreduce(tensors, options);
    return submit(OpType::ALLREDUCE, "neuron:all_reduce", tensors, options,
                  {calls_.all_reduce(sole(tensors), options.reduceOp)});
  }

  Handle allreduce_coalesced(Tensors &tensors,
                             const c10d::AllreduceCoalescedOptions &options) override {
    return submit(OpType::ALLREDUCE_COALESCED, "neuron:all_reduce", tensors, options,
                  each(tensors, tensors,
                       [&](size_t i) { return calls_.all_reduce(tensors[i], options.reduceOp); }));
  }

  Handle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override {
    return submit(OpType::REDUCE, "neuron:reduce", tensors, options,
                  {calls_.reduce(sole(tensors), options.reduceOp, options.rootRank)});
  }

  Handle allgather(TensorLists &outputs, Tensors &inputs,
                   const c10d::AllgatherOptions &options) override {
    return submit(OpType::ALLGATHER, "neuron:all_gather", sole(outputs), options,
                  {calls_.all_gather(sole(outputs), sole(inputs))});
  }

  Handle _allgather_base(at::Tensor &output, at::Tensor &input,
                         const c10d::AllgatherOptions &options) override {
    return submit(OpType::_ALLGATHER_BASE, "neuron:all_gather", {output}, options,
                  {calls_.all_gather(Pieces(output), input)});
  }

  // Here `outputs` has a list for each rank, with a tensor for each input.
  Handle allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                             const c10d::AllgatherOptions &options) override {
    Tensors all;
    auto collectives = each(inputs, inputs, [&](size_t i) {
      Tensors gathered;
      for (const Tensors &of_rank : outputs) gathered.push_back(of_rank.at(i));
      all.insert(all.end(), gathered.begin(), gathered.end());
      return calls_.all_gather(gathered, inputs[i]);
    });
    return submit(OpType::ALLGATHER_COALESCED, "neuron:all_gather", all, options,
                  std::move(collectives));
  }

  Handle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::AllgatherOptions &options) override {
    return submit(OpType::ALLGATHER_COALESCED, "neuron:all_gather", outputs, options,
                  each(outputs, inputs,
                       [&](size_t i) { return calls_.all_gather(Pieces(outputs[i]), inputs[i]); }));
  }

  Handle gather(TensorLists &outputs, Tensors &inputs,
                const c10d::GatherOptions &options) override {
    const Tensors gathered = rank_ == options.rootRank ? sole(outputs) : Tensors();
    return submit(OpType::GATHER, "neuron:gather", gathered.empty() ? inputs : gathered, options,
                  {calls_.gather(gathered, sole(inputs), options.rootRank)});
  }

  Handle scatter(Tensors &outputs, TensorLists &inputs,
                 const c10d::ScatterOptions &options) override {
    const Tensors scattered = rank_ == options.rootRank ? sole(inputs) : Tensors();
    return submit(OpType::SCATTER, "neuron:scatter", outputs, options,
                  {calls_.scatter(sole(outputs), scattered, options.rootRank)});
  }

  Handle reduce_scatter(Tensors &outputs, TensorLists &inputs,
                        const c10d::ReduceScatterOptions &options) override {
    return submit(OpType::REDUCE_SCATTER, "neuron:reduce_scatter", outputs, options,
                  {calls_.reduce_scatter(sole(outputs), sole(inputs), options.reduceOp)});
  }

  Handle _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                              const c10d::ReduceScatterOptions &options) override {
    return submit(OpType::_REDUCE_SCATTER_BASE, "neuron:reduce_scatter", {output}, options,
                  {calls_.reduce_scatter(output, Pieces(input), options.reduceOp)});
  }

  Handle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::ReduceScatterOptions &options) override {
    return submit(OpType::COALESCED, "neuron:reduce_scatter", outputs, options,
                  each(outputs, inputs, [&](size_t i) {
                    return calls_.reduce_scatter(outputs[i], Pieces(inputs[i]), options.reduceOp);
                  }));
  }

  Handle alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_rows,
                       std::vector<int64_t> &input_rows,
                       const c10d::AllToAllOptions &options) override {
    c10d::checkSplitSizes(input_rows, input, size_);
    c10d::checkSplitSizes(output_rows, output, size_);
    return submit(OpType::ALLTOALL_BASE, "neuron:all_to_all", {output}, options,
                  {calls_.all_to_all(Pieces(output, output_rows), Pieces(input, input_rows))});
  }

  Handle alltoall(Tensors &outputs, Tensors &inputs,
                  const c10d::AllToAllOptions &options) override {
    return submit(OpType::ALLTOALL, "neuron:all_to_all", outputs, options,
                  {calls_.all_to_all(outputs, inputs)});
  }

  Handle send(Tensors &tensors, int peer, int tag) override {
    finish_lazy_collectives();
    return noted(connections().transfers->send(sole(tensors), peer, tag, options_->timeout));
  }

  Handle recv(Tensors &tensors, int peer, int tag) override {
    TORCH_CHECK_VALUE(peer >= 0, "there is no rank ", peer);
    finish_lazy_collectives();
    return noted(connections().transfers->receive(sole(tensors), peer, tag, options_->timeout));
  }

  Handle recvAnysource(Tensors &tensors, int tag) override {
    finish_lazy_collectives();
    return noted(connections().transfers->receive(sole(tensors), kAnyRank, tag, options_->timeout));
  }

  // Each call starts as it is made. Coalescing only gives them one handle.
  void startCoalescing() override { coalesced_.emplace(); }

  Handle endCoalescing() override {
    auto work = c10::make_intrusive<Work>(rank_, OpType::COALESCED, "neuron:coalesced", Tensors());
    auto parts = std::exchange(coalesced_, std::nullopt).value_or(std::vector<WorkPtr>());
    run_in_background([work, parts = std::move(parts)] {
      const auto wait_for_all = [&] {
        for (const WorkPtr &part : parts) part->wait();
      };
      if (work->attempt(wait_for_all)) work->succeed();
    });
    return work;
  }

 private:
  template <typename Make>
  static std::vector<Collective> each(const Tensors &outputs, const Tensors &inputs,
                                      const Make &make) {
    TORCH_CHECK_VALUE(!inputs.empty() && outputs.size() == inputs.size(),
                      "a coalesced collective needs an output for each input, and at least one");
    std::vector<Collective> collectives;
    collectives.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); i++) collectives.push_back(make(i));
    return collectives;
  }

  // A forked child has the parent's sockets, and none of its threads.
  const Connections &connections() const {
    if (connections_->process != getpid()) {
      raise_communication_error("a forked child cannot use its parent's process group");
    }
    return *connections_;
  }

  bool on_main_thread() const {
    return std::this_thread::get_id() == creator_ || connections_->main->is_own_thread();
  }

  WorkPtr noted(WorkPtr work) {
    const bool is_callers = std::this_thread::get_id() == creator_ && !in_host_call();
    if (is_callers && coalesced_) coalesced_->push_back(work);
    return work;
  }

  template <typename CallOptions>
  Handle submit(OpType type, const char *title, const Tensors &results, const CallOptions &options,
                std::vector<Collective> collectives) {
    const bool on_device = in_host_call() || (!results.empty() && !results.front().is_cpu());
    if (on_device || std::this_thread::get_id() == creator_) finish_lazy_collectives();
    Channel &channel = *(on_device || on_main_thread() ? connections().main : connections().side);
    const Milliseconds timeout = options.timeout.count() > 0 ? options.timeout : options_->timeout;
    WorkPtr work = c10::make_intrusive<Work>(rank_, type, title, results);
    submitted_++;
    channel.submit(std::make_unique<Job>(Job{std::move(collectives), timeout, work}));
    // A failure that is known already is not left to a wait that may never come.
    if ((!options.asyncOp && !in_host_call()) || work->exception()) work->wait();
    return noted(std::move(work));
  }

  c10::intrusive_ptr<Options> options_;
  Calls calls_;
  std::shared_ptr<Connections> connections_;
  std::thread::id creator_ = std::this_thread::get_id();
  std::atomic<uint64_t> submitted_ = 0;
  std::optional<std::vector<WorkPtr>> coalesced_;
};

void await_collectives() {
  for (const auto &connections : live_connections()) {
    connections->main->await_idle(kNoTimeout);
    connections->main->raise_unheard();
  }
}

constexpr auto kKind = c10d::ProcessGroup::BackendType::CUSTOM;

c10::intrusive_ptr<Backend> make_backend(c10d::ProcessGroup &gloo,
                                         const std::vector<int64_t> &names, int64_t timeout_ms) {
  const auto wire = std::make_shared<Wire>(gloo.getBackend(c10::DeviceType::CPU),
                                           std::vector<int>(names.begin(), names.end()));
  on_synchronize(await_collectives);
  return c10::make_intrusive<Backend>(wire, Milliseconds(timeout_ms));
}

// Returns the process's rank among the group's on its host, and how many those are.
std::tuple<int64_t, int64_t> attach_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &group,
                                            const c10::intrusive_ptr<c10d::ProcessGroup> &gloo,
                                            const std::vector<int64_t> &names, int64_t timeout_ms) {
  const auto backend = make_backend(*gloo, names, timeout_ms);
  const glia_host_place_t place = backend->connect();
  group->setBackend(kNeuron, kKind, backend);
  group->setBackend(c10::DeviceType::CPU, kKind, backend);
  if (c10::impl::hasDeviceGuardImpl(kXla)) group->setBackend(kXla, kKind, backend);
  group->setDefaultBackend(kKind);
  return {place.local_rank, place.local_size};
}

// Lets a Gloo group take device tensors too. Nothing is sent or shared until it gets one.
void attach_standby_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &group,
                            const std::vector<int64_t> &names, int64_t timeout_ms) {
  group->setBackend(kNeuron, kKind, make_backend(*group, names, timeout_ms));
}

void finish_transfers() {
  finish_lazy_collectives_unless_interrupted();
  const Deadline deadline = std::chrono::steady_clock::now() + kParting;
  for (const auto &connections : live_connections()) connections->finish(deadline);
}

void abandon_transfers() {
  const auto live = live_connections();
  for (const auto &connections : live) connections->close();
  await_background(live.empty() ? Milliseconds(100) : kParting);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(glia, library) {
  library.def("attach_backend", attach_backend);
  library.def("attach_standby_backend", attach_standby_backend);
  library.def("install_xla_collectives", install_lazy_collectives);
  library.def("finish_transfers", finish_transfers);
  library.def("abandon_transfers", abandon_transfers);
  library.def("set_first_device",
              [](int64_t index) { set_first_device(static_cast<c10::DeviceIndex>(index)); });
}

}  // namespace glia
