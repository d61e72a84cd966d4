#include "hooks.h"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <pthread.h>

#include <map>
#include <mutex>

#include "device.h"
#include "generator.h"
#include "status.h"
#include "storage.h"

namespace glia {
namespace {

// Pinned memory is ordinary host memory, remembered so that `is_pinned` can answer.
class PinnedAllocator final : public at::HostAllocator {
 public:
  // Never destroyed: tensors outlive this library's static objects.
  static PinnedAllocator &get() {
    static auto *const allocator = new PinnedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr data(nullptr, c10::kCPU);
    if (bytes == 0) return data;
    char *memory = static_cast<char *>(c10::alloc_cpu(bytes));
    data = {memory, memory, release, c10::kCPU};
    const std::scoped_lock lock(mutex_);
    ends_[memory] = memory + bytes;
    return data;
  }

  void copy_data(void *to, const void *from, size_t count) const override {
    default_copy_data(to, from, count);
  }

  // Nothing is cached or counted, and no copy outlasts its call.
  bool record_event(void * /*data*/, void * /*context*/, c10::Stream /*stream*/) override {
    return true;
  }
  void empty_cache() override {}
  at::HostStats get_stats() override { return {}; }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}

  bool holds(const void *address) {
    const std::scoped_lock lock(mutex_);
    const auto next = ends_.upper_bound(address);
    return next != ends_.begin() && address < std::prev(next)->second;
  }

 private:
  // A DataLoader forks its workers while its own thread pins batches.
  PinnedAllocator() {
    const auto unlock = [] { get().mutex_.unlock(); };
    pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
  }

  static void release(void *memory) {
    const std::scoped_lock lock(get().mutex_);
    get().ends_.erase(memory);
    c10::free_cpu(memory);
  }

  std::mutex mutex_;
  std::map<const void *, const void *> ends_;  // of the live blocks, by their starts
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }

  c10::DeviceIndex deviceCount() const override { return guard().deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return guard().getDevice().index(); }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }

  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return guard().exchangeDevice(neuron(index)).index();
  }

  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }

  c10::Device getDeviceFromPtr(void *address) const override {
    return neuron(locate(address).device);
  }

  const at::Generator &getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(resolve_device(index));
  }

  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return at::make_generator<Generator>(resolve_device(index),
                                         glia_random_state_t{c10::default_rng_seed_val, 0});
  }

  c10::Allocator *getPinnedMemoryAllocator() const override { return &PinnedAllocator::get(); }

  bool isPinnedPtr(const void *address) const override {
    return PinnedAllocator::get().holds(address);
  }

  void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }

 private:
  static const c10::impl::DeviceGuardImplInterface &guard() {
    return *c10::impl::getDeviceGuardImpl(kNeuron);
  }
};

}  // namespace

void register_hooks() {
  static auto *const hooks = new Hooks;
  at::RegisterPrivateUse1HooksInterface(hooks);
  at::setHostAllocator(kNeuron, &PinnedAllocator::get());
}

}  // namespace glia
