// Gloo as a carrier of bytes between two ranks, with waits that can be ended.
#ifndef GLIA_SHIM_DISTRIBUTED_WIRE_H
#define GLIA_SHIM_DISTRIBUTED_WIRE_H

#include <set>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "api/groups.h"
#include "work.h"

namespace glia {

// Tags below the first are the user's. Then come the channels', and one for each transfer.
enum : int {
  kFirstOwnTag = 1 << 30,
  kFirstTransferTag = kFirstOwnTag + 2,
  kTransferTags = 1 << 29
};

inline constexpr int kAnyRank = -1;

class Wire {
 public:
  struct Parcel {
    c10::intrusive_ptr<c10d::Work> work;
    int peer;
  };

  Wire(c10::intrusive_ptr<c10d::Backend> gloo, std::vector<int> names)
      : rank_(gloo->getRank()), gloo_(std::move(gloo)), names_(std::move(names)) {}

  // Throws after `abort`.
  c10::intrusive_ptr<c10d::Backend> gloo() const;
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(names_.size()); }
  // The ranks' numbers in the whole job.
  const std::vector<int> &names() const { return names_; }

  // These two do not wait. The span counts bytes.
  Parcel send(glia_span_t bytes, int peer, int tag) const;
  Parcel receive(glia_span_t bytes, int peer, int tag) const;

  void wait(const Parcel &parcel, Milliseconds timeout);

  // Makes every wait throw, now and from now on, and hangs up, so that the peers' waits do too.
  void abort();

 private:
  template <typename Step>
  auto naming_peer(int peer, const Step &step) const;

  int rank_;
  c10::intrusive_ptr<c10d::Backend> gloo_;  // null once aborted
  std::vector<int> names_;
  mutable std::mutex mutex_;
  std::set<c10d::Work *> awaited_;
};

}  // namespace glia

#endif
