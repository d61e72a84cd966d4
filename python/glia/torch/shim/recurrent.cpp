// Chooses between the fused recurrent cells (lower/recurrent.c) and their formulas in plain
// operators. The fused ones have no forward derivative and take no complex numbers, and there is no
// CPU kernel behind them.
#include <ATen/TensorOperators.h>

#include "kernels.h"
#include "operator.h"

namespace glia {
namespace {

// Both cells take: the input's gates, the hidden state's gates, a state, and a bias for each.
std::vector<at::Tensor> biased_gates(Values arguments, int which, int count) {
  const at::Tensor &gates = arguments[which].toTensor();
  const c10::IValue &bias = arguments[3 + which];
  const bool has_bias = bias.isTensor() && bias.toTensor().defined();
  return (has_bias ? gates + bias.toTensor() : gates).chunk(count, 1);
}

// The last result is the fused operator's workspace, which these do not need.
Stack lstm_formula(Values arguments) {
  std::vector<at::Tensor> gates = biased_gates(arguments, 0, 4);
  const std::vector<at::Tensor> hidden = biased_gates(arguments, 1, 4);
  for (size_t i = 0; i < gates.size(); i++) gates[i] = gates[i] + hidden[i];
  const at::Tensor cell =
      gates[1].sigmoid() * arguments[2].toTensor() + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * cell.tanh(), cell, cell.new_empty({0})};
}

Stack gru_formula(Values arguments) {
  const std::vector<at::Tensor> input = biased_gates(arguments, 0, 3);
  const std::vector<at::Tensor> hidden = biased_gates(arguments, 1, 3);
  const at::Tensor fresh = (input[2] + (input[0] + hidden[0]).sigmoid() * hidden[2]).tanh();
  const at::Tensor kept = (input[1] + hidden[1]).sigmoid() * (arguments[2].toTensor() - fresh);
  return {fresh + kept, fresh.new_empty({0})};
}

template <Stack (*kFormula)(Values)>
void choose_cell(const c10::OperatorHandle &op, Stack *stack) {
  const Values arguments = torch::jit::last(*stack, op.schema().arguments().size());
  bool can_fuse = true;
  for (const c10::IValue &argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor &tensor) {
      can_fuse &= !tensor.is_complex() && !tensor._fw_grad(/*level=*/0).defined();
    });
  }
  if (can_fuse) {
    op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
    return;
  }
  const Stack results = kFormula(arguments);
  torch::jit::drop(*stack, arguments.size());
  stack->insert(stack->end(), results.begin(), results.end());
}

}  // namespace

void register_cell_choice(torch::Library &aten) {
  using torch::CppFunction;
  aten.impl("_thnn_fused_lstm_cell",
            CppFunction::makeFromBoxedFunction<&choose_cell<lstm_formula>>());
  aten.impl("_thnn_fused_gru_cell",
            CppFunction::makeFromBoxedFunction<&choose_cell<gru_formula>>());
}

}  // namespace glia
