// Watches PyTorch take and free device memory: for memory snapshots, with the Python stack of each
// event, and for the profiler's `profile_memory`.
#ifndef GLIA_SHIM_MEMORY_HISTORY_H
#define GLIA_SHIM_MEMORY_HISTORY_H

#include <torch/library.h>

#include <atomic>

namespace glia {

enum class Watcher : unsigned { kProfiler = 1, kHistory = 2 };

void watch_memory(Watcher watcher, bool on);

inline std::atomic<unsigned> memory_watchers;

inline bool memory_is_watched() {
  return memory_watchers.load(std::memory_order_relaxed) != 0;
}

// After a buffer is made, or before it is freed. May take the GIL, unless libglia is calling back.
void note_memory(int32_t buffer, bool freed) noexcept;

void define_memory_operators(torch::Library &library);

}  // namespace glia

#endif
