// Autocast, with CUDA's lists of operators.
//
// This is a library of its own, which registers as it is loaded: its header brings in all of ATen
// and takes as long to compile as the rest of the shim.
#include <ATen/autocast_mode.h>

namespace {

using at::IntArrayRef, at::Scalar, at::ScalarType, at::Tensor;  // as the lists spell them

Tensor refuse_binary_cross_entropy(const Tensor & /*self*/, const Tensor & /*target*/,
                                   const std::optional<Tensor> & /*weight*/,
                                   int64_t /*reduction*/) {
  TORCH_CHECK(false,
              "binary_cross_entropy and BCELoss are unsafe to autocast. Leave out the sigmoid "
              "before them, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
}

}  // namespace

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFallthrough());
}

#define GLIA_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define GLIA_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define GLIA_FP32_BY_DTYPE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define GLIA_PROMOTE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(GLIA_LOWER_PRECISION)
  AT_FORALL_FP32(GLIA_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(GLIA_FP32_BY_DTYPE)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(GLIA_PROMOTE)
  m.impl("binary_cross_entropy", TORCH_FN(refuse_binary_cross_entropy));
}
