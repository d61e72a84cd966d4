#include "aliases.h"

#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "status.h"
#include "storage.h"

namespace glia {
namespace {

// A tensor like `model` on another storage.
at::Tensor rebase(const at::Tensor &model, c10::Storage storage) {
  at::Tensor tensor = make_tensor(std::move(storage), model.scalar_type(), model.sizes(),
                                  model.strides(), model.storage_offset());
  if (model.is_conj()) tensor._set_conj(true);
  if (model.is_neg()) tensor._set_neg(true);
  return tensor;
}

}  // namespace

c10::Storage borrow_memory(void *memory, size_t bytes, bool resizable) {
  return {c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(memory, c10::kCPU),
          c10::GetCPUAllocator(), resizable};
}

at::Tensor host_alias(const at::Tensor &tensor, glia_access_t access) {
  check_within_storage(tensor);
  const size_t bytes = tensor.storage().nbytes();
  const bool whole = tensor.is_non_overlapping_and_dense() && tensor.nbytes() == bytes;
  if (access == GLIA_ACCESS_REPLACE && !whole) access = GLIA_ACCESS_UPDATE;
  return rebase(tensor, borrow_memory(map_storage(tensor.storage(), access), bytes, false));
}

at::Tensor Aliases::to_host(const at::Tensor &tensor, bool written) {
  if (tensor.is_cpu()) return tensor;
  check_within_storage(tensor);
  const c10::Storage &storage = tensor.storage();
  if (const int32_t family = written ? family_of(storage) : -1; family >= 0) {
    for (const auto &[key, other] : tensors_) {
      TORCH_CHECK(!other.written || other.device.is_alias_of(tensor) ||
                      family_of(other.device.storage()) != family,
                  GLIA_MIRROR_CONFLICT);
    }
  }
  void *memory = map_storage(storage, written ? GLIA_ACCESS_UPDATE : GLIA_ACCESS_READ);

  SharedStorage &shared = storages_[storage.unsafeGetStorageImpl()];
  if (!shared.host) {
    shared = {storage, borrow_memory(memory, storage.nbytes(), storage.resizable()), memory};
    storages_[shared.host.unsafeGetStorageImpl()] = shared;
  }
  SharedTensor &pair = tensors_[tensor.unsafeGetTensorImpl()];
  if (!pair.host.defined()) {
    pair = {tensor, rebase(tensor, shared.host), false};
    tensors_[pair.host.unsafeGetTensorImpl()] = pair;
  }
  pair.written |= written;
  return pair.host;
}

void Aliases::update_written() {
  for (const auto &[key, shared] : storages_) {
    if (key != shared.device.unsafeGetStorageImpl() || shared.host.data() == shared.mapped)
      continue;
    check_replaceable(shared.device);
    shared.device.set_data_ptr_noswap(move_to_device(shared.host));
    shared.device.set_nbytes(shared.host.nbytes());
  }
  for (const auto &[key, pair] : tensors_) {
    if (!pair.written) continue;
    const auto &[tensor, alias, written] = pair;
    c10::Storage storage = to_device(alias.storage());
    c10::TensorImpl *impl = tensor.unsafeGetTensorImpl();
    if (!storage.is_alias_of(tensor.storage())) impl->set_storage_keep_dtype(std::move(storage));
    if (alias.sizes() != tensor.sizes() || alias.strides() != tensor.strides() ||
        alias.storage_offset() != tensor.storage_offset()) {
      impl->set_sizes_and_strides(alias.sizes(), alias.strides(), alias.storage_offset());
    }
    if (alias.is_conj() != tensor.is_conj()) tensor._set_conj(alias.is_conj());
  }
}

at::Tensor Aliases::to_device(const at::Tensor &result) {
  const auto known = tensors_.find(result.unsafeGetTensorImpl());
  if (known != tensors_.end()) return known->second.device;
  if (result.layout() != at::kStrided || result.is_nested() || result.is_quantized()) {
    raise_not_dense();
  }
  return rebase(result, to_device(result.storage()));
}

c10::Storage Aliases::to_device(const c10::Storage &host) {
  SharedStorage &shared = storages_[host.unsafeGetStorageImpl()];
  if (!shared.device) shared = {make_storage(move_to_device(host), host.nbytes()), host, nullptr};
  return shared.device;
}

// Memory changes hands only if the plain CPU allocator made it: libglia releases it under the
// queue's lock, where a deleter that takes the GIL could deadlock.
c10::DataPtr Aliases::move_to_device(const c10::Storage &host) const {
  const size_t bytes = host.nbytes();
  const c10::DeleterFnPtr release = host.data_ptr().get_deleter();
  if (!adopts_ || bytes == 0 || release != c10::GetDefaultCPUAllocator()->raw_deleter()) {
    const c10::Storage copy = allocate_storage(bytes, device_);
    if (bytes != 0) std::memcpy(map_storage(copy, GLIA_ACCESS_REPLACE), host.data(), bytes);
    return copy.set_data_ptr({nullptr, device_});
  }
  c10::DataPtr &data = host.mutable_data_ptr();
  int32_t buffer = 0;
  check(resume([&] {
    return glia_buffer_adopt(device_.index(), data.get(), static_cast<int64_t>(bytes), release,
                             data.get_context(), &buffer);
  }));
  data.release_context();
  return own_buffer(buffer, device_);
}

}  // namespace glia
