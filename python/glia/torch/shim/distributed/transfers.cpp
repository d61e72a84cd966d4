#include "transfers.h"

#include <cstring>

#include "operands.h"

namespace glia {

// NOLINTNEXTLINE(misc-use-internal-linkage): Transfers::End holds it, and g++ would warn
struct Envelope {
  glia_call_terms_t terms;
  int64_t count;
  int64_t tag;  // the sender's choice, for the answer and the data

  glia_span_t bytes() { return {this, sizeof *this}; }

  std::string contents() const {
    const char *type = terms.type_name;
    return c10::str(count, " x ", std::string(type, strnlen(type, GLIA_TYPE_NAME_BYTES)));
  }
};

namespace {

void check_match(const Envelope &sent, int sender, const Envelope &expected, int receiver) {
  if (sent.contents() == expected.contents()) return;
  raise_communication_error(c10::str("the ranks disagree: rank ", sender, " called send(",
                                     sent.contents(), "), but rank ", receiver, " called recv(",
                                     expected.contents(), ")"));
}

}  // namespace

// One side of a transfer.
struct Transfers::End {
  bool sends;
  int peer, tag;
  Milliseconds timeout;
  WorkPtr work;
  Operands operands;
  glia_span_t data{};  // in bytes
  Envelope own{}, other{};
  Wire::Parcel first;  // the sender's envelope, posted by the caller so that the order is kept

  void run_send(Wire &wire) {
    const Wire::Parcel answer = wire.receive(other.bytes(), peer, static_cast<int>(own.tag));
    wire.wait(first, timeout);
    wire.wait(answer, timeout);
    check_match(own, wire.names().at(wire.rank()), other, wire.names().at(peer));
    operands.before_call();
    if (data.count > 0) wire.wait(wire.send(data, peer, data_tag(own)), timeout);
  }

  void run_receive(Wire &wire) {
    wire.wait(first, timeout);
    peer = first.work->sourceRank();
    work->set_source(peer);
    wire.wait(wire.send(own.bytes(), peer, static_cast<int>(other.tag)), timeout);
    check_match(other, wire.names().at(peer), own, wire.names().at(wire.rank()));
    if (data.count > 0) wire.wait(wire.receive(data, peer, data_tag(other)), timeout);
    operands.after_call();
  }

  // Not the answer's: that travels the other way, where the peer's own transfers have their data.
  static int data_tag(const Envelope &sent) { return static_cast<int>(sent.tag) + 1; }
};

namespace {

void run_end(const std::shared_ptr<Wire> &wire, const std::shared_ptr<Transfers::End> &end) {
  run_in_background([wire, end] {
    if (end->work->attempt([&] { end->sends ? end->run_send(*wire) : end->run_receive(*wire); })) {
      end->work->succeed();
    }
  });
}

}  // namespace

std::shared_ptr<Transfers::End> Transfers::make_end(bool sends, const at::Tensor &tensor, int peer,
                                                    int tag, Milliseconds timeout) const {
  TORCH_CHECK_VALUE(peer >= (sends ? 0 : kAnyRank) && peer < wire_->size(), "there is no rank ",
                    peer, " in a group of ", wire_->size());
  TORCH_CHECK_VALUE(tag >= 0 && tag < kFirstOwnTag, "a tag must be from 0 to ", kFirstOwnTag - 1,
                    ", not ", tag);
  const auto type = sends ? c10d::OpType::SEND : c10d::OpType::RECV;
  auto work = c10::make_intrusive<Work>(wire_->rank(), type, sends ? "neuron:send" : "neuron:recv",
                                        std::vector{tensor});
  auto end = std::make_shared<End>(End{sends, peer, tag, timeout, work, Operands(tensor, false)});
  end->data = end->operands.add(tensor, sends ? GLIA_ACCESS_READ : GLIA_ACCESS_REPLACE);
  end->operands.describe(end->own.terms);
  end->own.count = end->data.count;
  end->data.count *= end->own.terms.element_bytes;
  return end;
}

WorkPtr Transfers::send(const at::Tensor &tensor, int peer, int tag, Milliseconds timeout) {
  const std::shared_ptr<End> end = make_end(true, tensor, peer, tag, timeout);
  if (peer == wire_->rank()) {
    meet_self(end);
  } else {
    end->own.tag = kFirstTransferTag + 2 * sent_++ % kTransferTags;
    end->first = wire_->send(end->own.bytes(), peer, tag);
    run_end(wire_, end);
    const std::scoped_lock lock(mutex_);
    std::erase_if(sends_, [](const auto &earlier) { return earlier.expired(); });
    sends_.push_back(end);
  }
  return end->work;
}

WorkPtr Transfers::receive(const at::Tensor &tensor, int peer, int tag, Milliseconds timeout) {
  const std::shared_ptr<End> end = make_end(false, tensor, peer, tag, timeout);
  if (peer == wire_->rank()) {
    meet_self(end);
  } else {
    end->first = wire_->receive(end->other.bytes(), peer, tag);
    run_end(wire_, end);
  }
  return end->work;
}

void Transfers::await_sends(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto sends = sends_;
  lock.unlock();
  for (const auto &send : sends) {
    if (const auto end = send.lock()) end->work->await_end(time_until(deadline));
  }
}

void Transfers::meet_self(const std::shared_ptr<End> &end) {
  end->work->set_source(end->peer);
  end->work->set_timeout(end->timeout);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(unmatched_, [&](const std::shared_ptr<End> &waiting) {
    return waiting->sends != end->sends && waiting->tag == end->tag;
  });
  if (found == unmatched_.end()) {
    unmatched_.push_back(end);
    return;
  }
  const std::shared_ptr<End> sender = end->sends ? end : *found,
                             receiver = end->sends ? *found : end;
  unmatched_.erase(found);
  lock.unlock();

  const int name = wire_->names().at(end->peer);
  const auto check = [&] { check_match(sender->own, name, receiver->own, name); };
  const auto copy = [&] {
    check();
    sender->operands.before_call();
    if (sender->data.count > 0)
      std::memmove(receiver->data.data, sender->data.data, sender->data.count);
    receiver->operands.after_call();
  };
  if (receiver->work->attempt(copy)) receiver->work->succeed();
  if (sender->work->attempt(check)) sender->work->succeed();
}

}  // namespace glia
