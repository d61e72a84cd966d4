#include "channel.h"

#include "api/check.h"

#include "../status.h"

namespace glia {
namespace {

constexpr Milliseconds kPromptly(100);

thread_local const Channel *served_channel = nullptr;

void check_group(glia_status_t status) {
  if (status == GLIA_OK) return;
  glia_check_collective_failed(glia_last_error());
  raise_communication_error(glia_last_error());
}

}  // namespace

void Channel::connect(Milliseconds timeout) {
  glia_communicator_t *group = nullptr;
  check_group(glia_communicator_create(wire_->rank(), wire_->size(), wire_->names().data(),
                                       {exchange, this}, timeout.count(), &group));
  const std::scoped_lock lock(mutex_);
  group_ = group;
  place_ = glia_communicator_place(group);
}

const char *Channel::exchange(void *context, const glia_span_t *out, const glia_span_t *in,
                              int64_t timeout_ms) {
  auto &channel = *static_cast<Channel *>(context);
  Wire &wire = *channel.wire_;
  try {
    std::vector<Wire::Parcel> parcels;
    for (int step = 1; step < wire.size(); step++) {
      const int to = (wire.rank() + step) % wire.size();
      const int from = (wire.rank() + wire.size() - step) % wire.size();
      if (in[from].count > 0) parcels.push_back(wire.receive(in[from], from, channel.tag_));
      if (out[to].count > 0) parcels.push_back(wire.send(out[to], to, channel.tag_));
    }
    const auto start = std::chrono::steady_clock::now();
    for (const Wire::Parcel &parcel : parcels) {
      const auto spent = std::chrono::floor<Milliseconds>(std::chrono::steady_clock::now() - start);
      wire.wait(parcel, Milliseconds(timeout_ms) - spent);
    }
    return nullptr;
  } catch (const c10::Error &error) {
    channel.network_failure_ = error.msg();
  } catch (const std::exception &error) {
    channel.network_failure_ = error.what();
  }
  return channel.network_failure_.c_str();
}

void Channel::begin(Job &job, const Collective &collective) {
  if (closed_) raise_communication_error("the process group was destroyed or aborted");
  if (group_ == nullptr) connect(job.timeout);
  if (collective.operands) collective.operands->before_call();
  job.current = {collective.terms, collective.send.data(), collective.receive.data()};
  check_group(glia_communicator_begin(group_, &job.current));
}

bool Channel::attempt(const Job &job, const std::function<void()> &step) {
  if (job.work->attempt(step)) return true;
  const std::scoped_lock lock(mutex_);
  std::erase_if(failed_, [](const auto &outcome) { return outcome->heard.load(); });
  failed_.push_back(job.work->outcome());
  return false;
}

bool Channel::start(Job &job) {
  job.begun = job.begun || attempt(job, [&] { begin(job, job.collectives.front()); });
  return job.begun;
}

void Channel::complete(Job &job) {
  const auto finish_all = [&] {
    for (const Collective &collective : job.collectives) {
      if (&collective != &job.collectives.front()) begin(job, collective);
      check_group(glia_communicator_finish(group_, job.timeout.count()));
      if (collective.operands) collective.operands->after_call();
    }
  };
  if (start(job) && attempt(job, finish_all)) job.work->succeed();
}

void Channel::submit(std::unique_ptr<Job> job) {
  // A callback's collective comes right after the one that it waited for, as it does on a rank
  // where that one had finished at once.
  if (is_own_thread()) {
    complete(*job);
    return;
  }
  std::unique_lock lock(mutex_);
  if (std::exchange(busy_, true)) {
    queue_.push_back(std::move(job));
    return;
  }
  // Connecting waits for the other ranks, so it is the background thread's work.
  const bool connects = group_ == nullptr && !closed_;
  lock.unlock();
  if (connects || start(*job)) {
    const Milliseconds patience = std::min(kPromptly, job->timeout);
    if (!connects && glia_communicator_is_ready(group_, patience.count())) {
      complete(*job);
    } else {
      lock.lock();
      queue_.push_front(std::move(job));
      lock.unlock();
    }
  }
  carry_on();
}

// With the mutex held.
void Channel::release() {
  if (closed_) glia_communicator_destroy(std::exchange(group_, nullptr));
  busy_ = false;
  changed_.notify_all();
}

// Hands what is queued to a background thread, or else gives up the use of the group.
void Channel::carry_on() {
  std::unique_lock lock(mutex_);
  if (queue_.empty()) {
    release();
    return;
  }
  lock.unlock();
  try {
    run_in_background([self = shared_from_this()] { self->serve(); });
  } catch (const std::system_error &) {
    serve();  // no thread is to be had
  }
}

void Channel::serve() {
  const Channel *outer = std::exchange(served_channel, this);
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    std::unique_ptr<Job> job = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    complete(*job);
    job.reset();
    lock.lock();
  }
  release();
  served_channel = outer;
}

bool Channel::is_own_thread() const {
  return served_channel == this;
}

bool Channel::await_idle(Milliseconds timeout) {
  return is_own_thread() || await_condition(mutex_, changed_, timeout, [this] { return !busy_; });
}

void Channel::raise_unheard() {
  const std::scoped_lock lock(mutex_);
  for (const auto &outcome : std::exchange(failed_, {})) {
    if (!outcome->heard) std::rethrow_exception(outcome->failure);
  }
}

void Channel::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  if (busy_ && group_ != nullptr) {
    glia_communicator_abort(group_);
  } else {
    glia_communicator_destroy(std::exchange(group_, nullptr));
  }
}

}  // namespace glia
