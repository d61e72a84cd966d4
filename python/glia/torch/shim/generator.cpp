#include "generator.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <random>
#include <vector>

#include "device.h"

namespace glia {
namespace {

// PyTorch/XLA starts every device from this seed, which torch.manual_seed leaves alone.
constexpr uint64_t kXlaSeed = 101;

// One for every index that a device can have, since scripts seed before the count is settled.
std::vector<at::Generator> *make_default_generators(c10::DeviceType type) {
  auto *const all = new std::vector<at::Generator>;
  const uint64_t seed = c10::detail::getNonDeterministicRandom(/*is_cuda=*/true);
  for (int i = 0; i < kMaxDevices; i++) {
    all->push_back(
        at::make_generator<Generator>(c10::Device(type, static_cast<c10::DeviceIndex>(i)),
                                      glia_random_state_t{type == kXla ? kXlaSeed : seed + i, 0}));
  }
  return all;
}

std::vector<at::Generator> &default_generators(c10::DeviceType type) {
  static auto *const eager = make_default_generators(kNeuron);
  static auto *const lazy = make_default_generators(kXla);
  return type == kXla ? *lazy : *eager;
}

}  // namespace

Generator::Generator(c10::Device device, glia_random_state_t start)
    : GeneratorImpl(device, c10::DispatchKeySet(dispatch_key(device.type()))), state_(start) {}

Generator &Generator::of(const std::optional<at::Generator> &given, c10::Device device) {
  const at::Generator &chosen = given && given->defined() ? *given : default_generator(device);
  TORCH_CHECK(chosen.device().type() == device.type(), "Expected a '", device.type(),
              "' device type for generator but found '", chosen.device().type(), "'");
  return *chosen.get<Generator>();
}

// The engine's own seeding keeps 32 bits, so a long run would meet the same stream twice.
at::mt19937 Generator::draw_host_engine() {
  const glia_random_state_t drawn = draw([](glia_random_state_t *state) {
    return std::exchange(*state, {state->seed, state->offset + 4});
  });
  std::seed_seq words{drawn.seed, drawn.seed >> 32U, drawn.offset, drawn.offset >> 32U};
  at::mt19937 engine(drawn.seed);
  at::mt19937_data_pod data = engine.data();
  words.generate(data.state_.begin(), data.state_.end());
  engine.set_data(data);
  return engine;
}

uint64_t Generator::seed() {
  set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
  return state_.seed;
}

void Generator::set_offset(uint64_t offset) {
  TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4, but is ", offset);
  state_.offset = offset;
}

void Generator::set_state(const c10::TensorImpl &bytes) {
  at::detail::check_rng_state(bytes);
  glia_random_state_t state{};
  const auto size = static_cast<size_t>(bytes.numel());
  TORCH_CHECK(size == sizeof state || size == sizeof state.seed,
              "the state of a neuron generator has 8 or 16 bytes, but this one has ", size);
  std::memcpy(&state, bytes.data(), size);
  set_offset(state.offset);
  state_.seed = state.seed;
}

c10::intrusive_ptr<c10::TensorImpl> Generator::get_state() const {
  const at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, at::kByte);
  std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
  return bytes.getIntrusivePtr();
}

const at::Generator &default_generator(c10::Device device) {
  return default_generators(device.type()).at(device.index());
}

void seed_default_generators(uint64_t seed) {
  for (at::Generator &generator : default_generators(kNeuron)) {
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(seed);
  }
}

}  // namespace glia
