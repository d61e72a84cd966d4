#include "wire.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

namespace glia {
namespace {

std::vector<at::Tensor> as_tensors(glia_span_t bytes) {
  return {at::from_blob(bytes.data, {bytes.count}, at::kByte)};
}

[[noreturn]] void raise_aborted() {
  raise_communication_error("the process group was destroyed or aborted");
}

}  // namespace

c10::intrusive_ptr<c10d::Backend> Wire::gloo() const {
  const std::scoped_lock lock(mutex_);
  if (!gloo_) raise_aborted();
  return gloo_;
}

// Gloo's errors name addresses and its own source files, but no rank.
template <typename Step>
auto Wire::naming_peer(int peer, const Step &step) const {
  try {
    return step();
  } catch (const std::exception &error) {
    const std::string cause = error.what();
    const std::string who = peer == kAnyRank ? "any rank" : c10::str("rank ", names_.at(peer));
    const bool late = cause.find("Timed out") != std::string::npos;
    raise_communication_error(
        late ? c10::str("timed out, waiting for ", who, " (", cause, ")")
             : c10::str("the connection to ", who, " is lost; has it ended? (", cause, ")"));
  }
}

Wire::Parcel Wire::send(glia_span_t bytes, int peer, int tag) const {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  const auto carrier = gloo();
  return {naming_peer(peer, [&] { return carrier->send(tensors, peer, tag); }), peer};
}

Wire::Parcel Wire::receive(glia_span_t bytes, int peer, int tag) const {
  std::vector<at::Tensor> tensors = as_tensors(bytes);
  const auto carrier = gloo();
  const auto post = [&] {
    return peer == kAnyRank ? carrier->recvAnysource(tensors, tag)
                            : carrier->recv(tensors, peer, tag);
  };
  return {naming_peer(peer, post), peer};
}

void Wire::wait(const Parcel &parcel, Milliseconds timeout) {
  const auto forget = c10::make_scope_exit([&] {
    const std::scoped_lock lock(mutex_);
    awaited_.erase(parcel.work.get());
  });
  std::unique_lock lock(mutex_);
  awaited_.insert(parcel.work.get());
  const bool aborted = !gloo_;
  lock.unlock();
  timeout = std::max(timeout, Milliseconds(1));  // to Gloo, 0 is its own default
  if (aborted || !naming_peer(parcel.peer, [&] { return parcel.work->wait(timeout); })) {
    raise_aborted();
  }
}

void Wire::abort() {
  c10::intrusive_ptr<c10d::Backend> last;  // destroyed outside the lock
  const std::scoped_lock lock(mutex_);
  last.swap(gloo_);
  for (c10d::Work *work : awaited_) work->abort();
}

}  // namespace glia
