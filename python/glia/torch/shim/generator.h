// Random generators. The state is a seed and an offset, 8 bytes each, as on Trainium.
#ifndef GLIA_SHIM_GENERATOR_H
#define GLIA_SHIM_GENERATOR_H

#include <ATen/core/Generator.h>
#include <ATen/core/MT19937RNGEngine.h>

#include "api/private.h"

namespace glia {

class Generator final : public c10::GeneratorImpl {
 public:
  Generator(c10::Device device, glia_random_state_t start);

  // The generator that an operator on `device` draws from. Throws if `given` is not one of ours.
  static Generator &of(const std::optional<at::Generator> &given, c10::Device device);

  // Calls `use` with the state, which no other thread changes meanwhile.
  template <typename Use>
  auto draw(const Use &use) {
    const std::scoped_lock lock(mutex_);
    return use(&state_);
  }

  // Advances, and returns an engine for one call of a CPU kernel that depends on the whole state.
  at::mt19937 draw_host_engine();

  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_.seed; }
  uint64_t seed() override;
  void set_offset(uint64_t offset) override;
  uint64_t get_offset() const override { return state_.offset; }
  void set_state(const c10::TensorImpl &bytes) override;
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override;

 protected:
  Generator *clone_impl() const override { return new Generator(device_, state_); }

 private:
  glia_random_state_t state_;
};

const at::Generator &default_generator(c10::Device device);
void seed_default_generators(uint64_t seed);

}  // namespace glia

#endif
