// Runs the bfloat16 products of GLIA_DELEGATE_BF16_MATMUL on PyTorch's own kernels, which use the
// CPU's matrix unit. libglia calls back for them, so they wait in the queue like any other work.
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include "api/graphs.h"
#include "api/tallies.h"
#include "host_calls.h"

// No operator gives such a product in float32, but MKL does, which PyTorch's x86 builds contain.
// Its matrices are column-major.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((weak)) void gemm_bf16bf16f32_64(
    const char *a_form, const char *b_form, const int64_t *m, const int64_t *n, const int64_t *k,
    const float *alpha, const void *a, const int64_t *a_stride, const void *b,
    const int64_t *b_stride, const float *beta, void *c, const int64_t *c_stride);

namespace glia {
namespace {

// A matrix's transpose, as BLAS takes it.
struct Transpose {
  explicit Transpose(const at::Tensor &matrix)
      : form(matrix.stride(0) == 1 && matrix.stride(1) >= matrix.size(0) ? 'T' : 'N'),
        lines(form == 'T' ? matrix.t() : matrix) {
    if (lines.stride(1) != 1 || lines.stride(0) < lines.size(1)) lines = lines.contiguous();
    stride = lines.stride(0);
  }

  char form;
  at::Tensor lines;
  int64_t stride;
};

// c += a @ b, or c = a @ b unless it `adds`.
void multiply_wide(const at::Tensor &c, const at::Tensor &a, const at::Tensor &b, bool adds) {
  if (gemm_bf16bf16f32_64 != nullptr) {
    const Transpose left(b), right(a);
    const int64_t m = c.size(1), n = c.size(0), k = a.size(1), c_stride = c.stride(0);
    const float alpha = 1, beta = adds ? 1 : 0;
    gemm_bf16bf16f32_64(&left.form, &right.form, &m, &n, &k, &alpha, left.lines.const_data_ptr(),
                        &left.stride, right.lines.const_data_ptr(), &right.stride, &beta,
                        c.data_ptr(), &c_stride);
    return;
  }
  // A second product gives what rounding took from the first.
  const at::Tensor rounded = at::mm(a, b);
  adds ? c.add_(rounded) : c.copy_(rounded);
  c.add_(at::addmm(rounded, a, b, -1).nan_to_num_(0, 0, 0));
}

// All have a batch dimension. `bias` may be undefined.
void multiply(at::Tensor c, const at::Tensor &a, const at::Tensor &b, const at::Tensor &bias) {
  if (c.scalar_type() == at::kBFloat16) {
    if (c.size(0) > 1) {
      bias.defined() ? at::baddbmm_out(c, bias, a, b) : at::bmm_out(c, a, b);
    } else {
      c = c[0];
      bias.defined() ? at::addmm_out(c, bias[0], a[0], b[0]) : at::mm_out(c, a[0], b[0]);
    }
    return;
  }
  // The `widen` pass has made c float32.
  const bool is_plain = c.scalar_type() == at::kFloat && c.stride(1) >= c.size(2);
  const at::Tensor sums = is_plain ? c : at::empty(c.sizes(), at::kFloat);
  if (bias.defined()) sums.copy_(bias);
  for (int64_t i = 0; i < c.size(0); i++) multiply_wide(sums[i], a[i], b[i], bias.defined());
  c.copy_(sums);
}

glia_status_t run_product(const glia_host_call_t *call, const glia_view_t *views,
                          void *const *memory, int /*output_count*/, char *message,
                          size_t message_bytes) {
  return run_as_host_call(call->name, message, message_bytes, [&] {
    const auto operand = [&](int k) {
      return views[k].buffer < 0 ? at::Tensor() : alias_view(views[k], memory[k]);
    };
    multiply(operand(0), operand(1), operand(2), operand(3));
    glia_tallies_add(GLIA_TALLY_DELEGATED, call->name);
    return true;
  });
}

__attribute__((constructor)) void offer_product() {
  static glia_host_call_t call;
  call.name = "aten::bmm";
  call.run = run_product;
  glia_offer_host_product(&call);
}

}  // namespace
}  // namespace glia
