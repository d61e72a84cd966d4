#include "spans.h"

namespace glia {
namespace {

static_assert(static_cast<int>(c10d::ReduceOp::PREMUL_SUM) == GLIA_COMBINE_PREMUL_SUM &&
              static_cast<int>(c10d::ReduceOp::PRODUCT) == GLIA_COMBINE_PRODUCT);

using Spans = std::vector<glia_span_t>;

double factor_of(const c10d::ReduceOp &op) {
  if (op.op_ != c10d::ReduceOp::PREMUL_SUM) return 1;
  const auto *given = static_cast<const c10d::PreMulSumSupplement *>(op.supplement_.get());
  TORCH_CHECK_VALUE(given, "ReduceOp.PREMUL_SUM needs a factor");
  return given->tensor_factor.defined() ? given->tensor_factor.item<double>()
                                        : given->double_factor;
}

glia_call_terms_t terms_of(const Call &call, const Operands &operands, int size) {
  glia_call_terms_t terms{.kind = call.kind, .root = static_cast<int32_t>(call.root.value_or(-1))};
  operands.describe(terms);
  if (call.op) {
    terms.combiner = static_cast<glia_combiner_t>(call.op->op_);
    terms.factor = factor_of(*call.op);
    const bool linear = terms.combiner == GLIA_COMBINE_SUM || terms.combiner == GLIA_COMBINE_AVG ||
                        terms.combiner == GLIA_COMBINE_PREMUL_SUM;
    TORCH_CHECK_VALUE(linear || !call.output.tensors.front().is_complex(),
                      "complex tensors can only be summed or averaged");
  }
  TORCH_CHECK_VALUE(!call.root || (*call.root >= 0 && *call.root < size), "there is no rank ",
                    *call.root, " in a group of ", size);
  return terms;
}

Spans cut(glia_span_t whole, const Pieces &pieces, int64_t element_bytes, int size) {
  const at::Tensor &tensor = pieces.tensors.front();
  int64_t row = whole.count / size;
  if (pieces.rows.empty()) {
    TORCH_CHECK_VALUE(tensor.numel() % size == 0, "a tensor of ", tensor.numel(),
                      " elements cannot be shared evenly among ", size, " ranks");
  } else {
    TORCH_CHECK_VALUE(std::ranges::min(pieces.rows) >= 0, "a split size is negative");
    row = whole.count / std::max<int64_t>(tensor.size(0), 1);
  }
  Spans spans;
  auto *next = static_cast<char *>(whole.data);
  for (int r = 0; r < size; r++) {
    spans.push_back({next, pieces.rows.empty() ? row : row * pieces.rows[r]});
    next += spans.back().count * element_bytes;
  }
  return spans;
}

// A span for each rank.
Spans add_pieces(Operands &operands, const Pieces &pieces, glia_access_t access, int size) {
  TORCH_CHECK_VALUE(pieces.form != Pieces::kListed || std::ssize(pieces.tensors) == size,
                    "expected a tensor for each of ", size, " ranks, but got ",
                    pieces.tensors.size());
  Spans spans;
  for (const at::Tensor &tensor : pieces.tensors) spans.push_back(operands.add(tensor, access));
  if (pieces.form == Pieces::kCut)
    return cut(spans.front(), pieces, operands.element_bytes(), size);
  spans.resize(size, spans.front());
  return spans;
}

}  // namespace

Collective to_spans(const Call &call, int rank, int size) {
  Spans send(size);
  Spans receive(size);
  if (call.kind == GLIA_COLLECTIVE_BARRIER) return {{call.kind, -1}, send, receive, std::nullopt};
  const Pieces &input = call.input ? *call.input : call.output;
  if (call.kind == GLIA_COLLECTIVE_ALL_TO_ALL && input.form == Pieces::kCut) {
    c10d::checkSplitSizes(input.rows, input.tensors.front(), size);
    c10d::checkSplitSizes(call.output.rows, call.output.tensors.front(), size);
  }
  // A list may be empty, so the type is that of a single tensor where there is one.
  const Pieces &typical = call.output.form == Pieces::kSame ? call.output : input;
  Operands operands(typical.tensors.front(), call.op.has_value());
  const glia_call_terms_t terms = terms_of(call, operands, size);
  const glia_role_t role = glia_collective_role(&terms, rank);
  if (call.input) {
    if (role.sends) send = add_pieces(operands, input, GLIA_ACCESS_READ, size);
    if (role.receives) receive = add_pieces(operands, call.output, GLIA_ACCESS_REPLACE, size);
  } else {
    // In place, a rank that has data of its own changes it only by reducing.
    glia_access_t access = call.op && role.receives ? GLIA_ACCESS_UPDATE : GLIA_ACCESS_READ;
    if (!role.sends) access = GLIA_ACCESS_REPLACE;
    send = receive = add_pieces(operands, input, access, size);
  }
  glia_collective_route(&terms, rank, size, send.data(), receive.data());
  const glia_collective_t routed{terms, send.data(), receive.data()};
  if (glia_collective_overwrites_input(&routed, size)) operands.copy_inputs(send);
  return {terms, std::move(send), std::move(receive), std::move(operands)};
}

}  // namespace glia
