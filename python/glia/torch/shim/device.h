// The current device, streams and events, as PyTorch's device guard presents them.
//
// There is one queue underneath, which runs in the order of the calls. So a stream is only a name,
// and waiting for another stream's event takes nothing.
//
// `xla:i` is the same core as `neuron:i`, and the two kinds of device share the current index.
#ifndef GLIA_SHIM_DEVICE_H
#define GLIA_SHIM_DEVICE_H

#include <ATen/core/TensorBase.h>
#include <c10/core/Device.h>

#include <limits>
#include <optional>

#include "api/private.h"

namespace glia {

inline constexpr c10::DeviceType kNeuron = c10::DeviceType::PrivateUse1;
inline constexpr c10::DeviceType kXla = c10::DeviceType::XLA;
inline constexpr int kMaxDevices = std::numeric_limits<c10::DeviceIndex>::max();

inline c10::Device neuron(int index) {
  return {kNeuron, static_cast<c10::DeviceIndex>(index)};
}

inline bool is_ours(c10::DeviceType type) {
  return type == kNeuron || type == kXla;
}

inline bool is_ours(const at::TensorBase &tensor) {
  return tensor.is_privateuseone() || tensor.is_xla();
}

inline c10::DispatchKey dispatch_key(c10::DeviceType type) {
  if (type == kNeuron) return c10::DispatchKey::PrivateUse1;
  return type == kXla ? c10::DispatchKey::XLA : c10::DispatchKey::CPU;
}

// The device with this index, where a negative one means the current device. Throws if there is no
// such device.
c10::Device resolve_device(c10::DeviceIndex index);

inline c10::Device resolve_device(std::optional<c10::Device> device) {
  if (!device) return resolve_device(c10::DeviceIndex{-1});
  return {device->type() == kXla ? kXla : kNeuron, resolve_device(device->index()).index()};
}

// While set, PyTorch is told on this thread that there are no devices.
void hide_devices(bool hidden);

// The device that new threads start on.
GLIA_API void set_first_device(c10::DeviceIndex index);

// Gives synchronizing a device more to wait for than the queue.
GLIA_API void on_synchronize(void (*wait)());

void register_device_guard(c10::DeviceType type);

}  // namespace glia

#endif
