// The back end of `glia check --world-size`, under which one process simulates a rank of many.
// Every rank seems to hold what this one does, and a reduction leaves its tensor as it is.
//
// PyTorch's own back end for dry runs gives DDP no results.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include "calls.h"

namespace glia {
namespace {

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

void fill_with_zeros(const Tensors &tensors) {
  for (const at::Tensor &tensor : tensors) stand_in(tensor, tensor.new_empty({0}));
}

class SimulatedBackend final : public BackendBase {
 public:
  SimulatedBackend(int rank, int size) : BackendBase(rank, size, kBackendDefaultTimeout) {}

  uint64_t getSequenceNumberForGroup() override { return 0; }
  void startCoalescing() override {}
  Handle endCoalescing() override { return done({}); }

  Handle send(Tensors &tensors, int /*peer*/, int /*tag*/) override { return done(tensors); }
  Handle recv(Tensors &tensors, int /*peer*/, int tag) override {
    return recvAnysource(tensors, tag);
  }

  Handle recvAnysource(Tensors &tensors, int /*tag*/) override {
    fill_with_zeros(tensors);
    return done(tensors);
  }

 private:
  Handle submit(const Request &request, Milliseconds /*timeout*/, bool /*is_async*/) override {
    for (const Call &call : request.calls) {
      if (call.input) simulate(call, *call.input);
    }
    return done(request.results);
  }

  // It works on tensors rather than spans, so a dry run needs no memory for them.
  void simulate(const Call &call, const Pieces &pieces) const {
    const Tensors &outputs = call.output.tensors;
    const Tensors &inputs = pieces.tensors;
    if (inputs.empty()) {
      fill_with_zeros(outputs);  // only the root of a scatter has its data
    } else if (call.kind == GLIA_COLLECTIVE_ALL_TO_ALL) {
      for (size_t i = 0; i < outputs.size(); i++) stand_in(outputs[i], inputs.at(i));
    } else if (call.output.form == Pieces::kCut) {
      gather_into(outputs.front(), inputs.front());
    } else if (call.output.form == Pieces::kListed) {
      for (const at::Tensor &output : outputs) stand_in(output, inputs.front());
    } else if (pieces.form == Pieces::kListed) {
      stand_in(outputs.front(), inputs.at(rank_));
    } else {
      const int64_t count = outputs.front().numel();
      TORCH_CHECK_VALUE(inputs.front().numel() == count * size_, "a tensor of ",
                        inputs.front().numel(), " elements cannot give ", count, " to each of ",
                        size_, " ranks");
      stand_in(outputs.front(), inputs.front(), rank_ * count);
    }
  }

  void gather_into(const at::Tensor &output, const at::Tensor &input) const {
    // FSDP's input is a part of its output, which copy_ would refuse.
    if (input.is_alias_of(output)) {
      const at::Tensor rows = output.view({size_, -1});
      stand_in(rows.slice(0, 0, rank_), input);
      stand_in(rows.slice(0, rank_ + 1), input);
    } else {
      stand_in(output, input);
    }
  }

  Handle done(const Tensors &results) const {
    auto work =
        c10::make_intrusive<Work>(rank_, c10d::OpType::UNKNOWN, "neuron:simulated", results);
    work->succeed();
    return work;
  }
};

void attach_simulated_backend(const c10::intrusive_ptr<c10d::ProcessGroup> &group, int64_t rank,
                              int64_t size) {
  set_backend(*group, c10::make_intrusive<SimulatedBackend>(static_cast<int>(rank),
                                                            static_cast<int>(size)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(glia, library) {
  library.def("attach_simulated_backend", attach_simulated_backend);
}

}  // namespace glia
