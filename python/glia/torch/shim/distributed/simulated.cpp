// The back end of `glia check --world-size`, under which one process simulates a rank of many.
// Every rank seems to hold what this one does, and a reduction leaves its tensor as it is.
//
// PyTorch's own back end for dry runs gives DDP no results.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../device.h"
#include "work.h"

namespace glia {
namespace {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using Handle = c10::intrusive_ptr<c10d::Work>;

// Fills `to` with the elements of `from`, from `start` on and round again if need be.
void stand_in(const at::Tensor &to, const at::Tensor &from, int64_t start = 0) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const int64_t count = to.numel();
  if (count == 0) return;
  const at::Tensor flat = from.reshape({-1});
  if (start + count <= flat.numel()) {
    to.copy_(flat.narrow(0, start, count).view(to.sizes()));
  } else if (flat.numel() > 0 && count % flat.numel() == 0 && to.is_contiguous()) {
    to.view({-1, flat.numel()}).copy_(flat);
  } else {
    to.zero_();
  }
}

class SimulatedBackend final : public c10d::Backend {
 public:
  SimulatedBackend(int rank, int size) : c10d::Backend(rank, size) {}

  // NOLINTNEXTLINE(readability-const-return-type): PyTorch's signature
  const std::string getBackendName() const override { return "neuron"; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override { options_->timeout = timeout; }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return 0; }
  void startCoalescing() override {}
  Handle endCoalescing() override { return done({}); }

  Handle barrier(const c10d::BarrierOptions & /*options*/) override { return done({}); }
  Handle send(Tensors &tensors, int /*peer*/, int /*tag*/) override { return done(tensors); }
  Handle recv(Tensors &tensors, int /*peer*/, int /*tag*/) override { return zeroed(tensors); }
  Handle recvAnysource(Tensors &tensors, int /*tag*/) override { return zeroed(tensors); }

  Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions & /*options*/) override {
    return done(tensors);
  }

  Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions & /*options*/) override {
    return done(tensors);
  }

  Handle allreduce_coalesced(Tensors &tensors,
                             const c10d::AllreduceCoalescedOptions & /*options*/) override {
    return done(tensors);
  }

  Handle reduce(Tensors &tensors, const c10d::ReduceOptions & /*options*/) override {
    return done(tensors);
  }

  Handle allgather(TensorLists &outputs, Tensors &inputs,
                   const c10d::AllgatherOptions & /*options*/) override {
    for (const at::Tensor &output : outputs.at(0)) stand_in(output, inputs.at(0));
    return done(outputs.at(0));
  }

  Handle _allgather_base(at::Tensor &output, at::Tensor &input,
                         const c10d::AllgatherOptions & /*options*/) override {
    // FSDP's input is a part of its output, which copy_ would refuse.
    if (input.is_alias_of(output)) {
      const at::Tensor rows = output.view({size_, -1});
      stand_in(rows.slice(0, 0, rank_), input);
      stand_in(rows.slice(0, rank_ + 1), input);
    } else {
      stand_in(output, input);
    }
    return done({output});
  }

  Handle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::AllgatherOptions &options) override {
    for (size_t i = 0; i < outputs.size(); i++) _allgather_base(outputs[i], inputs.at(i), options);
    return done(outputs);
  }

  Handle gather(TensorLists &outputs, Tensors &inputs,
                const c10d::GatherOptions &options) override {
    return rank_ == options.rootRank ? allgather(outputs, inputs, {}) : done(inputs);
  }

  Handle scatter(Tensors &outputs, TensorLists &inputs,
                 const c10d::ScatterOptions &options) override {
    return rank_ == options.rootRank ? reduce_scatter(outputs, inputs, {}) : zeroed(outputs);
  }

  Handle reduce_scatter(Tensors &outputs, TensorLists &inputs,
                        const c10d::ReduceScatterOptions & /*options*/) override {
    stand_in(outputs.at(0), inputs.at(0).at(rank_));
    return done(outputs);
  }

  Handle _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                              const c10d::ReduceScatterOptions & /*options*/) override {
    TORCH_CHECK_VALUE(input.numel() == output.numel() * size_, "a tensor of ", input.numel(),
                      " elements cannot give ", output.numel(), " to each of ", size_, " ranks");
    stand_in(output, input, rank_ * output.numel());
    return done({output});
  }

  Handle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::ReduceScatterOptions &options) override {
    for (size_t i = 0; i < outputs.size(); i++) {
      _reduce_scatter_base(outputs[i], inputs.at(i), options);
    }
    return done(outputs);
  }

  Handle alltoall_base(at::Tensor &output, at::Tensor &input,
                       std::vector<int64_t> & /*output_rows*/,
                       std::vector<int64_t> & /*input_rows*/,
                       const c10d::AllToAllOptions & /*options*/) override {
    stand_in(output, input);
    return done({output});
  }

  Handle alltoall(Tensors &outputs, Tensors &inputs,
                  const c10d::AllToAllOptions & /*options*/) override {
    for (size_t i = 0; i < outputs.size(); i++) stand_in(outputs[i], inputs.at(i));
    return done(outputs);
  }

 private:
  Handle done(const Tensors &results) const {
    auto work =
        c10::make_intrusive<Work>(rank_, c10d::OpType::UNKNOWN, "neuron:simulated", results);
    work->succeed();
    return work;
  }

  Handle zeroed(const Tensors &results) const {
    for (const at::Tensor &result : results) stand_in(result, result.new_empty({0}));
    return done(results);
  }

  c10::intrusive_ptr<Options> options_ = c10::make_intrusive<Options>("neuron");
};

void attach_simulated_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &group, int64_t rank,
                              int64_t size) {
  constexpr auto kind = c10d::ProcessGroup::BackendType::CUSTOM;
  const auto backend =
      c10::make_intrusive<SimulatedBackend>(static_cast<int>(rank), static_cast<int>(size));
  for (const c10::DeviceType type : {kNeuron, c10::DeviceType::CPU, kXla}) {
    if (c10::impl::hasDeviceGuardImpl(type)) group->setBackend(type, kind, backend);
  }
  group->setDefaultBackend(kind);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(glia, library) {
  library.def("attach_simulated_backend", attach_simulated_backend);
}

}  // namespace glia
