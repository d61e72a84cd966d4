// PyTorch's many collectives in one form, and the base of the back ends that run that form.
#ifndef GLIA_SHIM_DISTRIBUTED_CALLS_H
#define GLIA_SHIM_DISTRIBUTED_CALLS_H

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../device.h"
#include "api/groups.h"
#include "work.h"

namespace glia {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using Handle = c10::intrusive_ptr<c10d::Work>;

// A collective's input or output, which has a piece for each rank.
struct Pieces {
  static Pieces same(const at::Tensor &tensor) { return {kSame, {tensor}}; }
  static Pieces listed(Tensors tensors) { return {kListed, std::move(tensors)}; }
  static Pieces cut(const at::Tensor &whole, std::vector<int64_t> rows = {}) {
    return {kCut, {whole}, std::move(rows)};
  }

  enum : uint8_t { kSame, kListed, kCut } form = kListed;
  Tensors tensors;            // one, unless they are listed
  std::vector<int64_t> rows;  // of each piece that is cut; if empty, the elements are shared evenly
};

struct Call {
  glia_collective_kind_t kind;
  Pieces output;
  std::optional<Pieces> input;  // none if the call works in place
  std::optional<c10d::ReduceOp> op;
  std::optional<int64_t> root;
};

// What one method of the back end comes to: several calls, if it is coalesced.
struct Request {
  c10d::OpType type;
  const char *title;  // static
  Tensors results;
  std::vector<Call> calls;
};

template <typename Item>
const Item &sole(const std::vector<Item> &items) {
  TORCH_CHECK_VALUE(items.size() == 1,
                    "a rank has one device, so expected one tensor or list, not ", items.size());
  return items.front();
}

class BackendBase : public c10d::Backend {
 public:
  BackendBase(int rank, int size, Milliseconds timeout)
      : c10d::Backend(rank, size), options_(c10::make_intrusive<Options>("neuron", timeout)) {}

  // NOLINTNEXTLINE(readability-const-return-type): PyTorch's signature
  const std::string getBackendName() const override { return "neuron"; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setTimeout(Milliseconds timeout) override { options_->timeout = timeout; }
  void setSequenceNumberForGroup() override {}

  Handle barrier(const c10d::BarrierOptions &options) override {
    return run(options, {OpType::BARRIER, "neuron:barrier", {}, {{GLIA_COLLECTIVE_BARRIER}}});
  }

  Handle broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override {
    const Call call{
        GLIA_COLLECTIVE_BROADCAST, Pieces::same(sole(tensors)), {}, {}, options.rootRank};
    return run(options, {OpType::BROADCAST, "neuron:broadcast", tensors, {call}});
  }

  Handle allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
    const Call call = all_reduce_call(sole(tensors), options.reduceOp);
    return run(options, {OpType::ALLREDUCE, "neuron:all_reduce", tensors, {call}});
  }

  Handle allreduce_coalesced(Tensors &tensors,
                             const c10d::AllreduceCoalescedOptions &options) override {
    const auto calls = each(
        tensors, tensors, [&](size_t i) { return all_reduce_call(tensors[i], options.reduceOp); });
    return run(options, {OpType::ALLREDUCE_COALESCED, "neuron:all_reduce", tensors, calls});
  }

  Handle reduce(Tensors &tensors, const c10d::ReduceOptions &options) override {
    const Call call{GLIA_COLLECTIVE_REDUCE,
                    Pieces::same(sole(tensors)),
                    {},
                    options.reduceOp,
                    options.rootRank};
    return run(options, {OpType::REDUCE, "neuron:reduce", tensors, {call}});
  }

  Handle allgather(TensorLists &outputs, Tensors &inputs,
                   const c10d::AllgatherOptions &options) override {
    const Call call = all_gather_call(Pieces::listed(sole(outputs)), sole(inputs));
    return run(options, {OpType::ALLGATHER, "neuron:all_gather", sole(outputs), {call}});
  }

  Handle _allgather_base(at::Tensor &output, at::Tensor &input,
                         const c10d::AllgatherOptions &options) override {
    const Call call = all_gather_call(Pieces::cut(output), input);
    return run(options, {OpType::_ALLGATHER_BASE, "neuron:all_gather", {output}, {call}});
  }

  // Here `outputs` has a list for each rank, with a tensor for each input.
  Handle allgather_coalesced(TensorLists &outputs, Tensors &inputs,
                             const c10d::AllgatherOptions &options) override {
    Tensors all;
    const auto calls = each(inputs, inputs, [&](size_t i) {
      Tensors gathered;
      for (const Tensors &of_rank : outputs) gathered.push_back(of_rank.at(i));
      all.insert(all.end(), gathered.begin(), gathered.end());
      return all_gather_call(Pieces::listed(gathered), inputs[i]);
    });
    return run(options, {OpType::ALLGATHER_COALESCED, "neuron:all_gather", all, calls});
  }

  Handle allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::AllgatherOptions &options) override {
    const auto calls = each(outputs, inputs, [&](size_t i) {
      return all_gather_call(Pieces::cut(outputs[i]), inputs[i]);
    });
    return run(options, {OpType::ALLGATHER_COALESCED, "neuron:all_gather", outputs, calls});
  }

  Handle gather(TensorLists &outputs, Tensors &inputs,
                const c10d::GatherOptions &options) override {
    const Tensors gathered = rank_ == options.rootRank ? sole(outputs) : Tensors();
    const Call call{GLIA_COLLECTIVE_GATHER,
                    Pieces::listed(gathered),
                    Pieces::same(sole(inputs)),
                    {},
                    options.rootRank};
    return run(options,
               {OpType::GATHER, "neuron:gather", gathered.empty() ? inputs : gathered, {call}});
  }

  Handle scatter(Tensors &outputs, TensorLists &inputs,
                 const c10d::ScatterOptions &options) override {
    const Tensors scattered = rank_ == options.rootRank ? sole(inputs) : Tensors();
    const Call call{GLIA_COLLECTIVE_SCATTER,
                    Pieces::same(sole(outputs)),
                    Pieces::listed(scattered),
                    {},
                    options.rootRank};
    return run(options, {OpType::SCATTER, "neuron:scatter", outputs, {call}});
  }

  Handle reduce_scatter(Tensors &outputs, TensorLists &inputs,
                        const c10d::ReduceScatterOptions &options) override {
    const Call call =
        reduce_scatter_call(sole(outputs), Pieces::listed(sole(inputs)), options.reduceOp);
    return run(options, {OpType::REDUCE_SCATTER, "neuron:reduce_scatter", outputs, {call}});
  }

  Handle _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                              const c10d::ReduceScatterOptions &options) override {
    const Call call = reduce_scatter_call(output, Pieces::cut(input), options.reduceOp);
    return run(options, {OpType::_REDUCE_SCATTER_BASE, "neuron:reduce_scatter", {output}, {call}});
  }

  Handle reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::ReduceScatterOptions &options) override {
    const auto calls = each(outputs, inputs, [&](size_t i) {
      return reduce_scatter_call(outputs[i], Pieces::cut(inputs[i]), options.reduceOp);
    });
    return run(options, {OpType::COALESCED, "neuron:reduce_scatter", outputs, calls});
  }

  Handle alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_rows,
                       std::vector<int64_t> &input_rows,
                       const c10d::AllToAllOptions &options) override {
    const Call call{GLIA_COLLECTIVE_ALL_TO_ALL, Pieces::cut(output, output_rows),
                    Pieces::cut(input, input_rows)};
    return run(options, {OpType::ALLTOALL_BASE, "neuron:all_to_all", {output}, {call}});
  }

  Handle alltoall(Tensors &outputs, Tensors &inputs,
                  const c10d::AllToAllOptions &options) override {
    TORCH_CHECK_VALUE(!inputs.empty(), "all_to_all got no tensors");
    const Call call{GLIA_COLLECTIVE_ALL_TO_ALL, Pieces::listed(outputs), Pieces::listed(inputs)};
    return run(options, {OpType::ALLTOALL, "neuron:all_to_all", outputs, {call}});
  }

 protected:
  using OpType = c10d::OpType;

  Milliseconds default_timeout() const { return options_->timeout; }

 private:
  virtual Handle submit(const Request &request, Milliseconds timeout, bool is_async) = 0;

  template <typename CallOptions>
  Handle run(const CallOptions &options, const Request &request) {
    const Milliseconds timeout = options.timeout.count() > 0 ? options.timeout : default_timeout();
    return submit(request, timeout, options.asyncOp);
  }

  static Call all_reduce_call(const at::Tensor &tensor, const c10d::ReduceOp &op) {
    return {GLIA_COLLECTIVE_ALL_REDUCE, Pieces::same(tensor), {}, op};
  }

  static Call all_gather_call(const Pieces &outputs, const at::Tensor &input) {
    return {GLIA_COLLECTIVE_ALL_GATHER, outputs, Pieces::same(input)};
  }

  static Call reduce_scatter_call(const at::Tensor &output, const Pieces &inputs,
                                  const c10d::ReduceOp &op) {
    return {GLIA_COLLECTIVE_REDUCE_SCATTER, Pieces::same(output), inputs, op};
  }

  template <typename Make>
  static std::vector<Call> each(const Tensors &outputs, const Tensors &inputs, const Make &make) {
    TORCH_CHECK_VALUE(!inputs.empty() && outputs.size() == inputs.size(),
                      "a coalesced collective needs an output for each input, and at least one");
    std::vector<Call> calls;
    calls.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); i++) calls.push_back(make(i));
    return calls;
  }

  c10::intrusive_ptr<Options> options_;
};

// Makes `backend` the group's for the CPU and both devices.
inline void set_backend(c10d::ProcessGroup &group,
                        const c10::intrusive_ptr<c10d::Backend> &backend) {
  constexpr auto kind = c10d::ProcessGroup::BackendType::CUSTOM;
  for (const c10::DeviceType type : {kNeuron, c10::DeviceType::CPU, kXla}) {
    if (c10::impl::hasDeviceGuardImpl(type)) group.setBackend(type, kind, backend);
  }
  group.setDefaultBackend(kind);
}

}  // namespace glia

#endif
