// libglia keeps the history (api/profile.h). Its stacks are PyTorch's, and are made and read here.
#include "memory_history.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include <mutex>
#include <span>

#include "api/profile.h"
#include "device.h"
#include "status.h"

namespace glia {
namespace {

struct PythonStack : glia_stack_t {
  PythonStack()
      : glia_stack_t{[](glia_stack_t *self) { delete static_cast<PythonStack *>(self); }} {}

  std::shared_ptr<torch::CapturedTraceback> frames =
      torch::CapturedTraceback::gather(/*python=*/true, /*script=*/false, /*cpp=*/false);
};

void add_entry(int32_t buffer, const glia_block_t &block, bool freed) {
  glia_history_entry_t entry{freed ? GLIA_HISTORY_FREED : GLIA_HISTORY_ALLOCATED, buffer, block};
  if (glia_memory_history_wants_stack(&entry) && !glia_is_calling_back()) {
    entry.stack = new PythonStack;
  }
  glia_memory_history_add(&entry);
}

void tell_profiler(int32_t buffer, const glia_block_t &block, bool freed) {
  c10::reportMemoryUsageToProfiler(glia_buffer_address(buffer), freed ? -block.bytes : block.bytes,
                                   block.device_allocated - (freed ? block.bytes : 0),
                                   block.device_reserved, neuron(block.device));
}

void record_memory(int64_t device, int64_t stacks, int64_t max_entries) {
  static std::mutex mutex;  // so that the flag is that of the latest call
  const std::scoped_lock lock(mutex);
  bool is_on = false;
  check(glia_memory_history_set(static_cast<int>(device),
                                static_cast<glia_history_stacks_t>(stacks), max_entries, &is_on));
  history_is_on = is_on;
}

// A row for each entry, which ends with its frames' indices; and the frames' files, functions and
// lines.
using Rows = std::vector<std::vector<int64_t>>;
using Strings = std::vector<std::string>;
std::tuple<Rows, Strings, Strings, std::vector<int64_t>> memory_entries() {
  glia_snapshot_t snapshot{};
  const auto release = c10::make_scope_exit([&] { glia_snapshot_release(&snapshot); });
  check(glia_snapshot_take(&snapshot));
  const std::span entries(snapshot.items, snapshot.count);
  std::vector<torch::CapturedTraceback *> stacks;
  for (const glia_history_entry_t &entry : entries) {
    if (entry.stack) stacks.push_back(static_cast<PythonStack *>(entry.stack)->frames.get());
  }
  const torch::SymbolizedTracebacks symbols = torch::symbolize(stacks);
  auto stack = symbols.tracebacks.begin();
  Rows rows;
  for (const glia_history_entry_t &entry : entries) {
    const glia_block_t &block = entry.block;
    std::vector<int64_t> &row = rows.emplace_back();
    row = {entry.action, entry.buffer,           block.device,      block.requested_bytes,
           block.bytes,  block.is_small ? 1 : 0, entry.microseconds};
    if (!entry.stack) continue;
    row.insert(row.end(), stack->begin(), stack->end());
    ++stack;
  }
  Strings files;
  Strings functions;
  std::vector<int64_t> lines;
  for (const torch::unwind::Frame &frame : symbols.all_frames) {
    files.push_back(frame.filename);
    functions.push_back(frame.funcname);
    lines.push_back(static_cast<int64_t>(frame.lineno));
  }
  return {std::move(rows), files, functions, lines};
}

}  // namespace

void note_memory(int32_t buffer, bool freed) noexcept {
  glia_block_t block;
  if (!glia_buffer_block(buffer, &block)) return;
  try {
    if (c10::memoryProfilingEnabled()) tell_profiler(buffer, block, freed);
    if (history_is_on) add_entry(buffer, block, freed);
  } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): a record is not worth the run
  }
}

void define_memory_operators(torch::Library &library) {
  library.def("record_memory(int device, int context, int max_entries) -> ()", record_memory);
  library.def("memory_entries() -> (int[][], str[], str[], int[])", memory_entries);
}

}  // namespace glia
