// The current device, streams and events, as PyTorch's device guard presents them.
//
// There is one queue underneath, which runs in the order of the calls. So a stream is only a name,
// and waiting for another stream's event takes nothing.
#ifndef GLIA_SHIM_DEVICE_H
#define GLIA_SHIM_DEVICE_H

#include <c10/core/Device.h>

#include <limits>
#include <optional>

#include "api/private.h"

namespace glia {

inline constexpr c10::DeviceType kNeuron = c10::DeviceType::PrivateUse1;
inline constexpr int kMaxDevices = std::numeric_limits<c10::DeviceIndex>::max();

inline c10::Device neuron(int index) {
  return {kNeuron, static_cast<c10::DeviceIndex>(index)};
}

// The device with this index, where a negative one means the current device. Throws if there is no
// such device.
c10::Device resolve_device(c10::DeviceIndex index);

inline c10::Device resolve_device(std::optional<c10::Device> device) {
  return resolve_device(device ? device->index() : c10::DeviceIndex{-1});
}

// While set, PyTorch is told on this thread that there are no devices.
void hide_devices(bool hidden);

// The device that new threads start on.
GLIA_API void set_first_device(c10::DeviceIndex index);

// Gives synchronizing a device more to wait for than the queue.
GLIA_API void on_synchronize(void (*wait)());

void register_device_guard();

}  // namespace glia

#endif
