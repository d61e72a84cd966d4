// A group of libglia, and the order of the collectives on it.
//
// A collective runs on the calling thread if the other ranks turn up promptly, which takes no
// second thread from the CPUs that compute. If they do not, a background thread takes it over, so
// that an asynchronous call returns and a waiting one hears Ctrl-C. Later calls then queue behind
// it.
#ifndef GLIA_SHIM_DISTRIBUTED_CHANNEL_H
#define GLIA_SHIM_DISTRIBUTED_CHANNEL_H

#include <deque>

#include "operands.h"
#include "wire.h"

namespace glia {

// glia_collective_t, with what it points to.
struct Collective {
  glia_call_terms_t terms;
  std::vector<glia_span_t> send, receive;
  std::optional<Operands> operands;
};

// What one call of the back end comes to: several collectives, if it is coalesced.
struct Job {
  std::vector<Collective> collectives;
  Milliseconds timeout;
  WorkPtr work;
  glia_collective_t current{};
  bool begun = false;
};

class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(std::shared_ptr<Wire> wire, int tag) : wire_(std::move(wire)), tag_(tag) {}
  Channel(const Channel &) = delete;
  Channel &operator=(const Channel &) = delete;
  ~Channel() { glia_communicator_destroy(group_); }

  // All ranks call this together, or else all leave it to their first collective.
  void connect(Milliseconds timeout);

  glia_host_place_t place() const { return place_; }

  void submit(std::unique_ptr<Job> job);

  // Whether the caller is this channel's background thread, in a future's callback.
  bool is_own_thread() const;

  // False if collectives are still under way after the timeout.
  bool await_idle(Milliseconds timeout);

  // Throws the first failure that nobody has heard of, and forgets the others.
  void raise_unheard();

  // Leaves the group. What is under way fails.
  void close();

 private:
  static const char *exchange(void *context, const glia_span_t *out, const glia_span_t *in,
                              int64_t timeout_ms);
  void begin(Job &job, const Collective &collective);
  bool attempt(const Job &job, const std::function<void()> &step);
  bool start(Job &job);
  void complete(Job &job);
  void serve();
  void carry_on();
  void release();

  std::shared_ptr<Wire> wire_;
  int tag_;
  std::string network_failure_;
  glia_communicator_t *group_ = nullptr;
  glia_host_place_t place_{};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<Job>> queue_;
  std::vector<std::shared_ptr<const Outcome>> failed_;
  bool busy_ = false;  // some thread has the use of `group_`
  std::atomic<bool> closed_ = false;
};

}  // namespace glia

#endif
