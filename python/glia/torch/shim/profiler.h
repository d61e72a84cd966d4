// The device's side of torch.profiler: hands libglia's trace to Kineto.
#ifndef GLIA_SHIM_PROFILER_H
#define GLIA_SHIM_PROFILER_H

#include <ATen/record_function.h>
#include <c10/core/Device.h>

#include <optional>

#include "api/profile.h"

namespace glia {

void register_profiler();

// How many profiles have started.
int profile_count();

// Shows work outside the queue as a kernel of the device. The strings must outlast it.
//
// The operators that it is made of are not shown. PyTorch would merge one with a caller of the same
// name, and lose the caller's kernels.
class Span {
 public:
  Span(const char *kind, const char *name, c10::Device device)
      : kind_(kind), name_(name), device_(device) {
    if (begin_ != 0) hidden_.emplace();
  }
  Span(const Span &) = delete;
  Span &operator=(const Span &) = delete;
  ~Span() { glia_span_end(begin_, kind_, name_, device_.index()); }

 private:
  const char *kind_, *name_;
  c10::Device device_;
  int64_t begin_ = glia_span_begin();
  std::optional<at::DisableRecordFunctionGuard> hidden_;
};

}  // namespace glia

#endif
