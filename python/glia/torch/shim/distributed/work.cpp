#include "work.h"

#include <thread>

#include "../status.h"

namespace glia {
namespace {

struct Threads {
  std::mutex mutex;
  std::condition_variable changed;
  int running = 0;

  void count(int more) {
    const std::scoped_lock lock(mutex);
    running += more;
    changed.notify_all();
  }
};

Threads &threads() {
  static auto *const all = new Threads;
  return *all;
}

thread_local bool in_background = false;

}  // namespace

Milliseconds time_until(Deadline deadline) {
  const auto left = std::chrono::ceil<Milliseconds>(deadline - std::chrono::steady_clock::now());
  return std::max(left, Milliseconds(1));
}

Work::Work(int rank, c10d::OpType type, const char *title, std::vector<at::Tensor> results)
    : c10d::Work(rank, type, title),
      title_(title),
      results_(std::move(results)),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors())) {}

bool Work::attempt(const std::function<void()> &step) {
  try {
    step();
    return true;
  } catch (...) {
    outcome_->failure = std::current_exception();
    finish(outcome_->failure);
    future_->setError(outcome_->failure);
    return false;
  }
}

void Work::succeed() {
  finish();
  future_->markCompleted(results_);
}

bool Work::await_end(Milliseconds timeout) {
  return await_condition(mutex_, cv_, timeout, [this] { return completed_; });
}

bool Work::wait(Milliseconds timeout) {
  if (timeout == kNoTimeout) timeout = timeout_;
  if (!await_end(timeout)) {
    raise_communication_error(c10::str(title_, " timed out after ", timeout.count(), " ms"));
  }
  future_->wait();  // which completes a moment later
  outcome_->heard = true;
  return c10d::Work::wait(kNoTimeout);
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  outcome_->heard = true;
  return future_;
}

bool await_condition(std::mutex &mutex, std::condition_variable &changed, Milliseconds timeout,
                     const std::function<bool()> &done) {
  const auto start = std::chrono::steady_clock::now();
  const Milliseconds pause(50);
  for (;;) {
    {
      std::unique_lock lock(mutex);
      if (changed.wait_for(lock, timeout == kNoTimeout ? pause : std::min(pause, timeout), done)) {
        return true;
      }
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (timeout != kNoTimeout && std::chrono::floor<Milliseconds>(waited) >= timeout) return false;
    if (!in_background) handle_signals();
  }
}

void run_in_background(std::function<void()> task) {
  std::thread thread([task = std::move(task)]() mutable {
    in_background = true;
    task();
    task = nullptr;
    threads().count(-1);
  });
  threads().count(1);
  thread.detach();
}

void await_background(Milliseconds timeout) {
  Threads &all = threads();
  await_condition(all.mutex, all.changed, timeout, [&] { return all.running <= 0; });
}

void raise_communication_error(const std::string &message) {
  TORCH_CHECK_WITH(DistBackendError, false, message);
}

}  // namespace glia
