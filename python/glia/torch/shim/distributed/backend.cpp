// The process-group back end. It serves CPU tensors too, so that a barrier or an object collective
// is checked against the device's collectives, and cannot pass them by and hang.
//
// The CPU collectives of other threads, such as those of an asynchronous checkpoint, come in no
// fixed order with the training's. They have a channel of their own.
#include <unistd.h>

#include <torch/library.h>
#include <thread>

#include "../host_calls.h"
#include "../status.h"
#include "lazy.h"
#include "spans.h"
#include "transfers.h"

namespace glia {
namespace {

// How long a rank that leaves waits for the collectives and sends that nobody waited for.
constexpr Milliseconds kParting(10000);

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

class Backend final : public BackendBase {
 public:
  Backend(const std::shared_ptr<Wire> &wire, Milliseconds timeout)
      : BackendBase(wire->rank(), wire->size(), timeout),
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
    connections_->main->connect(default_timeout());
    connections_->side->connect(default_timeout());
    return connections_->main->place();
  }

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
    Handle work = BackendBase::barrier(options);
    if (on_main_thread() && !options.asyncOp) channel.raise_unheard();
    return work;
  }

  Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
    if (sole(tensors).is_sparse()) return connections().wire->gloo()->allreduce(tensors, options);
    return BackendBase::allreduce(tensors, options);
  }

  Handle send(Tensors &tensors, int peer, int tag) override {
    finish_lazy_collectives();
    return noted(connections().transfers->send(sole(tensors), peer, tag, default_timeout()));
  }

  Handle recv(Tensors &tensors, int peer, int tag) override {
    TORCH_CHECK_VALUE(peer >= 0, "there is no rank ", peer);
    finish_lazy_collectives();
    return noted(connections().transfers->receive(sole(tensors), peer, tag, default_timeout()));
  }

  Handle recvAnysource(Tensors &tensors, int tag) override {
    finish_lazy_collectives();
    return noted(connections().transfers->receive(sole(tensors), kAnyRank, tag, default_timeout()));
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

  Handle submit(const Request &request, Milliseconds timeout, bool is_async) override {
    std::vector<Collective> collectives;
    collectives.reserve(request.calls.size());
    for (const Call &call : request.calls) collectives.push_back(to_spans(call, rank_, size_));
    const Tensors &results = request.results;
    const bool on_device = in_host_call() || (!results.empty() && !results.front().is_cpu());
    if (on_device || std::this_thread::get_id() == creator_) finish_lazy_collectives();
    Channel &channel = *(on_device || on_main_thread() ? connections().main : connections().side);
    WorkPtr work = c10::make_intrusive<Work>(rank_, request.type, request.title, results);
    submitted_++;
    channel.submit(std::make_unique<Job>(Job{std::move(collectives), timeout, work}));
    // A failure that is known already is not left to a wait that may never come.
    if ((!is_async && !in_host_call()) || work->exception()) work->wait();
    return noted(std::move(work));
  }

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
  set_backend(*group, backend);
  return {place.local_rank, place.local_size};
}

// Lets a Gloo group take device tensors too. Nothing is sent or shared until it gets one.
void attach_standby_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &group,
                            const std::vector<int64_t> &names, int64_t timeout_ms) {
  group->setBackend(kNeuron, c10d::ProcessGroup::BackendType::CUSTOM,
                    make_backend(*group, names, timeout_ms));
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
