// Sends and receives, each on a background thread.
//
// The two ranks first swap a description of their tensors. Gloo itself would end the process over a
// message that is too long, and say nothing of one that is too short or of another type.
#ifndef GLIA_SHIM_DISTRIBUTED_TRANSFERS_H
#define GLIA_SHIM_DISTRIBUTED_TRANSFERS_H

#include <list>

#include "wire.h"

namespace glia {

class Transfers {
 public:
  explicit Transfers(std::shared_ptr<Wire> wire) : wire_(std::move(wire)) {}

  WorkPtr send(const at::Tensor &tensor, int peer, int tag, Milliseconds timeout);
  // `peer` may be kAnyRank.
  WorkPtr receive(const at::Tensor &tensor, int peer, int tag, Milliseconds timeout);

  // Waits for the sends that are under way, which a peer may need after this rank has gone.
  void await_sends(Deadline deadline);

  struct End;

 private:
  std::shared_ptr<End> make_end(bool sends, const at::Tensor &tensor, int peer, int tag,
                                Milliseconds timeout) const;
  void meet_self(const std::shared_ptr<End> &end);

  std::shared_ptr<Wire> wire_;
  std::atomic<unsigned> sent_ = 0;
  std::mutex mutex_;
  std::vector<std::weak_ptr<End>> sends_;
  std::list<std::shared_ptr<End>> unmatched_;  // of transfers from this rank to itself
};

}  // namespace glia

#endif
