#include "tracking.h"

#include <mutex>
#include <set>

#include "api/check.h"
#include "graphs.h"

namespace glia {
namespace {

struct Tracked {
  std::mutex mutex;
  std::set<std::string> on_device, on_host;
};

Tracked &tracked() {
  static auto *const names = new Tracked;
  return *names;
}

}  // namespace

void Tracker::note_slowly(const Operator &op, const Stack &stack) {
  if (capturing()) return;  // a compiled graph does not fall back
  if (host_use_ < 0) host_use_ = glia_operator_host_use(op.name.c_str());
  const int now = round;
  bool is_on_host = host_use_ == GLIA_HOST_ALWAYS;
  if (host_use_ == GLIA_HOST_INT64) {
    const c10::IValue &first = op.arguments(stack).front();
    is_on_host = !first.isTensor() || first.toTensor().scalar_type() == at::kLong;
  } else {
    settled_ = now;
  }
  std::atomic<int> &noted = is_on_host ? on_host_ : on_device_;
  if (noted == now) return;
  noted = now;
  const std::scoped_lock lock(tracked().mutex);
  (is_on_host ? tracked().on_host : tracked().on_device).insert(op.name);
}

void Tracker::define_operators(torch::Library &library) {
  library.def("tracked_ops(bool on_host) -> str[]", [](bool on_host) {
    const std::scoped_lock lock(tracked().mutex);
    const std::set<std::string> &names = on_host ? tracked().on_host : tracked().on_device;
    return std::vector<std::string>(names.begin(), names.end());
  });
  library.def("clear_op_tracking() -> ()", [] {
    const std::scoped_lock lock(tracked().mutex);
    tracked().on_device.clear();
    tracked().on_host.clear();
    round++;
  });
}

}  // namespace glia
