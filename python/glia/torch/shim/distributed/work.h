// The handle of a collective or a transfer, and the threads that carry on what cannot finish at
// once.
#ifndef GLIA_SHIM_DISTRIBUTED_WORK_H
#define GLIA_SHIM_DISTRIBUTED_WORK_H

#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace glia {

using Milliseconds = std::chrono::milliseconds;
using Deadline = std::chrono::steady_clock::time_point;

// Never 0, which as a timeout means none.
Milliseconds time_until(Deadline deadline);

// How a work ended. Unlike the work, it holds no tensor.
struct Outcome {
  std::exception_ptr failure;
  std::atomic<bool> heard = false;  // the caller has waited until the end, or has the future
};

class Work final : public c10d::Work {
 public:
  // `title` is for the profiler and for messages, and must be static.
  Work(int rank, c10d::OpType type, const char *title, std::vector<at::Tensor> results);

  // Runs `step`. If that throws, the work has failed with its exception, and this returns false.
  bool attempt(const std::function<void()> &step);
  void succeed();

  void set_source(int rank) { source_ = rank; }
  // For work that nothing else would end.
  void set_timeout(Milliseconds timeout) { timeout_ = timeout; }

  std::shared_ptr<const Outcome> outcome() const { return outcome_; }

  // False on a timeout. Does not throw the work's failure.
  bool await_end(Milliseconds timeout);

  bool wait(Milliseconds timeout = kNoTimeout) override;
  void blockCurrentStream() override { wait(); }
  bool isCompleted() override { return future_->completed(); }
  int sourceRank() const override { return source_; }
  std::vector<at::Tensor> result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  const char *title_;
  std::vector<at::Tensor> results_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  std::atomic<int> source_ = -1;
  std::shared_ptr<Outcome> outcome_ = std::make_shared<Outcome>();
  Milliseconds timeout_ = kNoTimeout;
};

using WorkPtr = c10::intrusive_ptr<Work>;

// Waits for `done` under `mutex`, and lets Python handle its signals meanwhile. False on a timeout.
bool await_condition(std::mutex &mutex, std::condition_variable &changed, Milliseconds timeout,
                     const std::function<bool()> &done);

// Runs `task`, which must not throw, on a thread of its own.
void run_in_background(std::function<void()> task);

// Waits until those threads have ended, and let go of all that they held.
void await_background(Milliseconds timeout);

[[noreturn]] void raise_communication_error(const std::string &message);

}  // namespace glia

#endif
