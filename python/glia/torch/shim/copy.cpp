// Copies to, from and within the device, and reading one element.
//
// A copy that involves the host is over when it returns, so `non_blocking` changes nothing.
#include <ATen/ExpandUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/_local_scalar_dense_native.h>

#include "aliases.h"
#include "delegate.h"
#include "kernels.h"
#include "status.h"
#include "values.h"

namespace glia {
namespace {

bool enqueue_copy(const at::Tensor &to, const at::Tensor &from) {
  static const int row = find_lowered("copy_");
  Arguments arguments(3);
  if (row < 0 || !arguments.add(to, {.written = true}) || !arguments.add(from, {}) ||
      !arguments.add(c10::IValue(false), {})) {
    return false;
  }
  glia_call_t call = arguments.call(row);
  const glia_status_t status = resume([&] { return glia_queue_call(arguments.device(), &call); });
  if (status == GLIA_UNSUPPORTED) return false;
  check(status);
  return true;
}

void upload(const at::Tensor &to, const at::Tensor &from) {
  // A copy that is about to be refused must leave the old contents.
  const bool fits = at::is_expandable_to(from.sizes(), to.sizes());
  host_alias(to, fits ? GLIA_ACCESS_REPLACE : GLIA_ACCESS_UPDATE).copy_(from);
}

void delegate_copy(const at::Tensor &to, const at::Tensor &from) {
  Aliases aliases(to.device(), /*adopts=*/false);
  aliases.to_host(to, /*written=*/true).copy_(aliases.to_host(from, /*written=*/false));
  count_delegation("aten::copy_");
}

at::Tensor &copy(at::Tensor &self, const at::Tensor &source, bool /*non_blocking*/) {
  if (self.is_same(source)) return self;
  if (self.is_privateuseone() && enqueue_copy(self, source)) return self;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (!self.is_privateuseone()) {
    synchronize();
    self.copy_(host_alias(source, GLIA_ACCESS_READ));
  } else if (!source.is_privateuseone()) {
    upload(self, source);
  } else {
    delegate_copy(self, source);
  }
  return self;
}

c10::Scalar item(const at::Tensor &self) {
  synchronize();
  return at::native::_local_scalar_dense_cpu(host_alias(self, GLIA_ACCESS_READ));
}

}  // namespace

void register_copy_kernels(torch::Library &aten) {
  aten.impl("copy_", TORCH_FN(copy));
  aten.impl("_local_scalar_dense", TORCH_FN(item));
}

}  // namespace glia
