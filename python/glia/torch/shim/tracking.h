// Remembers which operators have run, for torch_neuronx.get_executed_ops and get_fallback_ops. The
// split is Trainium's, between its cores and its host, and not Glia's own.
#ifndef GLIA_SHIM_TRACKING_H
#define GLIA_SHIM_TRACKING_H

#include <torch/library.h>

#include <atomic>

#include "operator.h"

namespace glia {

// One operator's. After its first call, it costs one comparison.
class Tracker {
 public:
  Tracker() = default;
  Tracker(const Tracker &) = delete;
  Tracker &operator=(const Tracker &) = delete;

  void note(const Operator &op, const Stack &stack) {
    if (settled_.load(std::memory_order_relaxed) != round.load(std::memory_order_relaxed)) {
      note_slowly(op, stack);
    }
  }

  static void define_operators(torch::Library &library);

 private:
  void note_slowly(const Operator &op, const Stack &stack);

  // Clearing starts a new round. The others hold the latest round in which something was so.
  static inline std::atomic<int> round = 1;
  std::atomic<int> settled_ = 0, on_device_ = 0, on_host_ = 0;
  std::atomic<int> host_use_ = -1;
};

}  // namespace glia

#endif
