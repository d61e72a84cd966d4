// CPU tensors over the memory of device tensors, and the way back from a CPU kernel's results.
//
// Each device storage gets one CPU storage and each tensor one alias, so that a kernel sees the
// overlaps and identities that its caller made.
#ifndef GLIA_SHIM_ALIASES_H
#define GLIA_SHIM_ALIASES_H

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "api/private.h"

namespace glia {

// A CPU storage that borrows `memory`. If it grows, it moves to memory of its own.
c10::Storage borrow_memory(void *memory, size_t bytes, bool resizable);

// One alias by itself. REPLACE speaks of the tensor, which may be only a part of its storage.
GLIA_API at::Tensor host_alias(const at::Tensor &tensor, glia_access_t access);

class Aliases {
 public:
  // `adopts`: whether nothing but the results can refer to memory that the kernel allocates.
  Aliases(c10::Device device, bool adopts) : device_(device), adopts_(adopts) {}

  // The CPU kernel's argument for `tensor`, which is itself if it is on the CPU.
  at::Tensor to_host(const at::Tensor &tensor, bool written);

  // After the kernel: gives the written tensors the shapes and memory that their aliases now have.
  void update_written();

  // After that: the argument that `result` is, a view of one, or a new tensor on its memory.
  at::Tensor to_device(const at::Tensor &result);

 private:
  struct SharedStorage {
    c10::Storage device, host;
    const void *mapped;
  };
  struct SharedTensor {
    at::Tensor device, host;
    bool written;
  };

  c10::Storage to_device(const c10::Storage &host);
  c10::DataPtr move_to_device(const c10::Storage &host) const;

  c10::Device device_;
  bool adopts_;
  // Both are keyed by the device's object, and then also by the host's.
  std::unordered_map<const c10::StorageImpl *, SharedStorage> storages_;
  std::unordered_map<const c10::TensorImpl *, SharedTensor> tensors_;
};

}  // namespace glia

#endif
