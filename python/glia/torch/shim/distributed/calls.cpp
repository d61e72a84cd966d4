#include "calls.h"

namespace glia {
namespace {

static_assert(static_cast<int>(c10d::ReduceOp::PREMUL_SUM) == GLIA_COMBINE_PREMUL_SUM &&
              static_cast<int>(c10d::ReduceOp::PRODUCT) == GLIA_COMBINE_PRODUCT);

double factor_of(const c10d::ReduceOp &op) {
  if (op.op_ != c10d::ReduceOp::PREMUL_SUM) return 1;
  const auto *given = static_cast<const c10d::PreMulSumSupplement *>(op.supplement_.get());
  TORCH_CHECK_VALUE(given, "ReduceOp.PREMUL_SUM needs a factor");
  return given->tensor_factor.defined() ? given->tensor_factor.item<double>()
                                        : given->double_factor;
}

}  // namespace

class Calls::Builder {
 public:
  using Spans = std::vector<glia_span_t>;

  Builder(int size, glia_collective_kind_t kind, const at::Tensor &first,
          const c10d::ReduceOp *op = nullptr)
      : size_(size), operands_(first, op != nullptr) {
    terms_.kind = kind;
    terms_.root = -1;
    operands_.describe(terms_);
    if (op == nullptr) return;
    terms_.combiner = static_cast<glia_combiner_t>(op->op_);
    terms_.factor = factor_of(*op);
    const bool linear = op->op_ == c10d::ReduceOp::SUM || op->op_ == c10d::ReduceOp::AVG ||
                        op->op_ == c10d::ReduceOp::PREMUL_SUM;
    TORCH_CHECK_VALUE(linear || !first.is_complex(),
                      "complex tensors can only be summed or averaged");
  }

  void set_root(int64_t root) {
    TORCH_CHECK_VALUE(root >= 0 && root < size_, "there is no rank ", root, " in a group of ",
                      size_);
    terms_.root = static_cast<int32_t>(root);
  }

  glia_span_t add(const at::Tensor &tensor, glia_access_t access) {
    return operands_.add(tensor, access);
  }

  Spans add(const Pieces &pieces, glia_access_t access) {
    if (pieces.whole.defined()) return cut(add(pieces.whole, access), pieces);
    TORCH_CHECK_VALUE(std::ssize(pieces.list) == size_, "expected a tensor for each of ", size_,
                      " ranks, but got ", pieces.list.size());
    Spans spans;
    for (const at::Tensor &tensor : pieces.list) spans.push_back(add(tensor, access));
    return spans;
  }

  Spans nobody() const { return Spans(size_); }

  Spans everybody(glia_span_t span) const {
    Spans spans(size_, span);
    return spans;
  }

  Spans only_root(glia_span_t span) const {
    Spans spans(size_);
    spans.at(terms_.root) = span;
    return spans;
  }

  Collective finish(Spans send, Spans receive) {
    operands_.protect_inputs(send, receive);
    return {terms_, std::move(send), std::move(receive), std::move(operands_)};
  }

 private:
  Spans cut(glia_span_t whole, const Pieces &pieces) const {
    const at::Tensor &tensor = pieces.whole;
    int64_t row = whole.count / size_;
    if (pieces.rows.empty()) {
      TORCH_CHECK_VALUE(tensor.numel() % size_ == 0, "a tensor of ", tensor.numel(),
                        " elements cannot be shared evenly among ", size_, " ranks");
    } else {
      c10d::checkSplitSizes(pieces.rows, tensor, size_);
      TORCH_CHECK_VALUE(std::ranges::min(pieces.rows) >= 0, "a split size is negative");
      row = whole.count / std::max<int64_t>(tensor.size(0), 1);
    }
    Spans spans;
    auto *next = static_cast<char *>(whole.data);
    for (int r = 0; r < size_; r++) {
      spans.push_back({next, pieces.rows.empty() ? row : row * pieces.rows[r]});
      next += spans.back().count * terms_.element_bytes;
    }
    return spans;
  }

  int size_;
  glia_call_terms_t terms_{};
  Operands operands_;
};

Collective Calls::barrier() const {
  const std::vector<glia_span_t> nobody(size_);
  return {{.kind = GLIA_COLLECTIVE_BARRIER, .root = -1}, nobody, nobody, std::nullopt};
}

Collective Calls::broadcast(const at::Tensor &tensor, int64_t root) const {
  Builder call(size_, GLIA_COLLECTIVE_BROADCAST, tensor);
  call.set_root(root);
  const glia_span_t span = call.add(tensor, rank_ == root ? GLIA_ACCESS_READ : GLIA_ACCESS_REPLACE);
  return call.finish(rank_ == root ? call.everybody(span) : call.nobody(), call.only_root(span));
}

Collective Calls::all_gather(const Pieces &outputs, const at::Tensor &input) const {
  Builder call(size_, GLIA_COLLECTIVE_ALL_GATHER, input);
  const glia_span_t span = call.add(input, GLIA_ACCESS_READ);
  return call.finish(call.everybody(span), call.add(outputs, GLIA_ACCESS_REPLACE));
}

Collective Calls::gather(const Pieces &outputs, const at::Tensor &input, int64_t root) const {
  Builder call(size_, GLIA_COLLECTIVE_GATHER, input);
  call.set_root(root);
  const glia_span_t span = call.add(input, GLIA_ACCESS_READ);
  return call.finish(call.only_root(span),
                     rank_ == root ? call.add(outputs, GLIA_ACCESS_REPLACE) : call.nobody());
}

Collective Calls::scatter(const at::Tensor &output, const Pieces &inputs, int64_t root) const {
  Builder call(size_, GLIA_COLLECTIVE_SCATTER, output);
  call.set_root(root);
  Builder::Spans send = rank_ == root ? call.add(inputs, GLIA_ACCESS_READ) : call.nobody();
  return call.finish(std::move(send), call.only_root(call.add(output, GLIA_ACCESS_REPLACE)));
}

Collective Calls::all_to_all(const Pieces &outputs, const Pieces &inputs) const {
  TORCH_CHECK_VALUE(inputs.whole.defined() || !inputs.list.empty(), "all_to_all got no tensors");
  Builder call(size_, GLIA_COLLECTIVE_ALL_TO_ALL,
               inputs.whole.defined() ? inputs.whole : inputs.list.front());
  Builder::Spans send = call.add(inputs, GLIA_ACCESS_READ);
  return call.finish(std::move(send), call.add(outputs, GLIA_ACCESS_REPLACE));
}

Collective Calls::all_reduce(const at::Tensor &tensor, const c10d::ReduceOp &op) const {
  Builder call(size_, GLIA_COLLECTIVE_ALL_REDUCE, tensor, &op);
  const glia_span_t span = call.add(tensor, GLIA_ACCESS_UPDATE);
  return call.finish(call.everybody(span), call.everybody(span));
}

Collective Calls::reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int64_t root) const {
  Builder call(size_, GLIA_COLLECTIVE_REDUCE, tensor, &op);
  call.set_root(root);
  const glia_span_t span = call.add(tensor, rank_ == root ? GLIA_ACCESS_UPDATE : GLIA_ACCESS_READ);
  return call.finish(call.only_root(span), rank_ == root ? call.everybody(span) : call.nobody());
}

Collective Calls::reduce_scatter(const at::Tensor &output, const Pieces &inputs,
                                 const c10d::ReduceOp &op) const {
  Builder call(size_, GLIA_COLLECTIVE_REDUCE_SCATTER, output, &op);
  Builder::Spans send = call.add(inputs, GLIA_ACCESS_READ);
  return call.finish(std::move(send), call.everybody(call.add(output, GLIA_ACCESS_REPLACE)));
}

}  // namespace glia
