// PyTorch's collectives, each as the spans that a rank sends and receives (collective/call.h).
#ifndef GLIA_SHIM_DISTRIBUTED_CALLS_H
#define GLIA_SHIM_DISTRIBUTED_CALLS_H

#include "channel.h"

namespace glia {

// A tensor for each rank: either a list of them, or one that is cut along its first dimension.
struct Pieces {
  Pieces(const std::vector<at::Tensor> &list) : list(list) {}  // NOLINT(misc-explicit-constructor)
  explicit Pieces(at::Tensor whole, std::vector<int64_t> rows = {})
      : whole(std::move(whole)), rows(std::move(rows)) {}

  std::vector<at::Tensor> list;
  at::Tensor whole;
  std::vector<int64_t> rows;  // of each piece; if empty, the elements are shared evenly
};

class Calls {
 public:
  Calls(int rank, int size) : rank_(rank), size_(size) {}

  Collective barrier() const;
  Collective broadcast(const at::Tensor &tensor, int64_t root) const;
  Collective all_gather(const Pieces &outputs, const at::Tensor &input) const;
  // `outputs` and `inputs` matter only on the root.
  Collective gather(const Pieces &outputs, const at::Tensor &input, int64_t root) const;
  Collective scatter(const at::Tensor &output, const Pieces &inputs, int64_t root) const;
  Collective all_to_all(const Pieces &outputs, const Pieces &inputs) const;
  Collective all_reduce(const at::Tensor &tensor, const c10d::ReduceOp &op) const;
  Collective reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int64_t root) const;
  Collective reduce_scatter(const at::Tensor &output, const Pieces &inputs,
                            const c10d::ReduceOp &op) const;

 private:
  class Builder;

  int rank_, size_;
};

}  // namespace glia

#endif
