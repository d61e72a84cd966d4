#include "operator.h"

#include <algorithm>
#include <array>

namespace glia {
namespace {

// These two hold the starts of names.
constexpr std::array kLackHalf = {
    "aten::avg_pool3d",        "aten::_upsample_bilinear2d_aa", "aten::_upsample_bicubic2d_aa",
    "aten::multi_margin_loss", "aten::multilabel_margin_loss",  "aten::rrelu_with_noise",
    "aten::_standard_gamma",   "aten::_sample_dirichlet",       "aten::binomial"};

// Composite kernels that read their tensors' memory themselves. None has a gradient.
constexpr std::array kReadMemory = {"aten::_sobol_engine_", "aten::fbgemm_",
                                    "aten::choose_qparams_optimized",
                                    "aten::_saturate_weight_to_fp16"};

bool starts_with_any(const std::string &name, c10::ArrayRef<const char *> starts) {
  return std::ranges::any_of(starts, [&](const char *start) { return name.starts_with(start); });
}

bool is_or_holds(const c10::TypePtr &type, c10::TypeKind kind) {
  if (type->kind() == kind) return true;
  const auto inner = type->containedTypes();
  return inner.size() == 1 && is_or_holds(inner[0], kind);
}

Parameter describe(const c10::FunctionSchema &schema, const c10::Argument &argument) {
  const std::string &name = argument.name();
  // These two update their running statistics, although their schemas do not say so.
  const bool keeps_statistics = schema.name() == "aten::native_batch_norm" ||
                                schema.name() == "aten::batch_norm_update_stats";
  const bool is_index_list = *argument.type() == *c10::ListType::ofOptionalTensors();
  return {
      .written = (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) ||
                 (keeps_statistics && name.starts_with("running_")),
      .is_dtype = is_or_holds(argument.real_type(), c10::TypeKind::ScalarTypeType),
      .may_be_host = is_index_list || name == "input_lengths" || name == "target_lengths",
  };
}

int returned_argument(const c10::FunctionSchema &schema, const c10::Argument &result) {
  if (result.alias_info() == nullptr || !result.alias_info()->isWrite()) return -1;
  for (size_t i = 0; i < schema.arguments().size(); i++) {
    const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
    if (alias != nullptr && *alias == *result.alias_info()) return static_cast<int>(i);
  }
  return -1;
}

std::optional<c10::DispatchKey> composite_key(const c10::OperatorHandle &op) {
  if (has_host_kernel(op)) return std::nullopt;
  for (const c10::DispatchKey key :
       {c10::DispatchKey::CompositeExplicitAutogradNonFunctional,
        c10::DispatchKey::CompositeExplicitAutograd, c10::DispatchKey::CompositeImplicitAutograd}) {
    if (op.hasKernelForDispatchKey(key)) return key;
  }
  return std::nullopt;
}

}  // namespace

Operator::Operator(const c10::OperatorHandle &op)
    : handle(op),
      name(c10::toString(op.operator_name())),
      draws(op.hasTag(at::Tag::nondeterministic_seeded)),
      lacks_half(starts_with_any(name, kLackHalf)),
      composite(composite_key(op)) {
  const c10::FunctionSchema &schema = op.schema();
  for (const c10::Argument &argument : schema.arguments()) {
    if (is_or_holds(argument.type(), c10::TypeKind::GeneratorType)) {
      generator_argument = static_cast<int>(parameters.size());
      draws = true;
    }
    parameters.push_back(describe(schema, argument));
    writes_lists |= parameters.back().written && argument.type()->kind() == c10::TypeKind::ListType;
  }
  ignores_strides = writes_lists && name.starts_with("aten::_fused_");
  for (const c10::Argument &result : schema.returns()) {
    returned_arguments.push_back(returned_argument(schema, result));
  }
}

std::optional<at::Generator> Operator::generator(Values arguments) const {
  if (generator_argument < 0 || arguments[generator_argument].isNone()) return std::nullopt;
  return arguments[generator_argument].toGenerator();
}

void Operator::bump_versions(Values arguments) const {
  if (!writes_lists) return;
  for (size_t i = 0; i < parameters.size(); i++) {
    if (!parameters[i].written || !arguments[i].isList()) continue;
    for_each_tensor(arguments[i],
                    [](const at::Tensor &tensor) { tensor.unsafeGetTensorImpl()->bump_version(); });
  }
}

bool has_host_kernel(const c10::OperatorHandle &op) {
  if (op.hasKernelForDispatchKey(c10::DispatchKey::CPU)) return true;
  const auto &[name, overload] = op.operator_name();
  if (starts_with_any(name, kReadMemory)) return true;
  // These composite kernels know only PyTorch's devices.
  if (name == "aten::kaiser_window" || (name == "aten::mode" && overload == "values")) return true;
  return overload.empty() && (name == "aten::convolution" || name == "aten::_convolution" ||
                              name == "aten::convolution_backward");
}

}  // namespace glia
