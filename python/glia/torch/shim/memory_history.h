// Watches PyTorch take and free device memory: for memory snapshots, with the Python stack of each
// event, and for the profiler's `profile_memory`.
#ifndef GLIA_SHIM_MEMORY_HISTORY_H
#define GLIA_SHIM_MEMORY_HISTORY_H

#include <c10/core/Allocator.h>
#include <torch/library.h>

#include <atomic>

namespace glia {

// Whether any device's history is being recorded.
inline std::atomic<bool> history_is_on;

inline bool memory_is_watched() {
  return history_is_on.load(std::memory_order_relaxed) || c10::memoryProfilingEnabled();
}

// After a buffer is made, or before it is freed. May take the GIL, unless libglia is calling back.
void note_memory(int32_t buffer, bool freed) noexcept;

void define_memory_operators(torch::Library &library);

}  // namespace glia

#endif
