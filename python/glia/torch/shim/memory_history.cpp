// The history's mutex is taken last: its holder waits for neither libglia's lock nor the GIL.
#include "memory_history.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <chrono>
#include <deque>
#include <map>
#include <mutex>

#include "api/private.h"
#include "api/profile.h"
#include "device.h"
#include "exports.h"

namespace glia {
namespace {

struct Entry {
  glia_history_action action = GLIA_HISTORY_LIVE;
  int32_t buffer = 0;
  glia_block_t block{};
  int64_t microseconds = 0;
  std::shared_ptr<torch::CapturedTraceback> stack = nullptr;
};

struct DeviceHistory {
  glia_history_stacks context = GLIA_STACKS_NONE;
  size_t max_entries = 0;
  std::unordered_map<int32_t, Entry> live;  // by buffer
  std::deque<Entry> entries;
};

struct History {
  std::mutex mutex;
  std::map<int, DeviceHistory> devices;  // those that are recorded
};

// Never destroyed: tensors outlive this library's static objects.
History &history() {
  static auto *const state = new History;
  return *state;
}

bool wants_stack(int device, bool freed) {
  const std::scoped_lock lock(history().mutex);
  const auto found = history().devices.find(device);
  return found != history().devices.end() &&
         found->second.context >= (freed ? GLIA_STACKS_OF_ALL : GLIA_STACKS_OF_LIVE);
}

void add_entry(int32_t buffer, const glia_block_t &block, bool freed) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  Entry entry{freed ? GLIA_HISTORY_FREED : GLIA_HISTORY_ALLOCATED, buffer, block,
              now / std::chrono::microseconds(1), nullptr};
  if (wants_stack(block.device, freed) && !glia_is_calling_back()) {
    entry.stack =
        torch::CapturedTraceback::gather(/*python=*/true, /*script=*/false, /*cpp=*/false);
  }
  const std::scoped_lock lock(history().mutex);
  const auto found = history().devices.find(block.device);
  if (found == history().devices.end()) return;
  DeviceHistory &device = found->second;
  device.live.erase(buffer);
  if (!freed) device.live.emplace(buffer, entry);
  if (device.context < GLIA_STACKS_OF_ALLOCATIONS) entry.stack.reset();
  device.entries.push_back(std::move(entry));
  while (device.entries.size() > device.max_entries) device.entries.pop_front();
}

void tell_profiler(int32_t buffer, const glia_block_t &block, bool freed) {
  c10::reportMemoryUsageToProfiler(glia_buffer_address(buffer), freed ? -block.bytes : block.bytes,
                                   block.device_allocated - (freed ? block.bytes : 0),
                                   block.device_reserved, neuron(block.device));
}

// Keeps what it has if it is recording already. A negative `max_entries` stops, and forgets.
void record_memory(int64_t device, int64_t context, int64_t max_entries) {
  const std::scoped_lock lock(history().mutex);
  if (max_entries < 0) {
    history().devices.erase(static_cast<int>(device));
  } else {
    DeviceHistory &recorded = history().devices[static_cast<int>(device)];
    recorded.context = static_cast<glia_history_stacks>(context);
    recorded.max_entries = max_entries;
    while (recorded.entries.size() > recorded.max_entries) recorded.entries.pop_front();
  }
  history_is_on = !history().devices.empty();
}

// The live tensors of every device, and then the histories.
std::vector<Entry> copy_entries() {
  std::vector<Entry> entries;
  for (int32_t buffer = 0; buffer < glia_buffer_limit(); buffer++) {
    Entry entry{.buffer = buffer};
    if (glia_buffer_block(buffer, &entry.block)) entries.push_back(entry);
  }
  const std::scoped_lock lock(history().mutex);
  for (Entry &entry : entries) {
    const auto device = history().devices.find(entry.block.device);
    if (device == history().devices.end() || !device->second.live.contains(entry.buffer)) continue;
    entry = device->second.live.at(entry.buffer);
    entry.action = GLIA_HISTORY_LIVE;
  }
  for (const auto &[index, device] : history().devices) {
    entries.insert(entries.end(), device.entries.begin(), device.entries.end());
  }
  return entries;
}

// A row for each entry, which ends with its frames' indices; and the frames' files, functions and
// lines.
using Rows = std::vector<std::vector<int64_t>>;
using Strings = std::vector<std::string>;
std::tuple<Rows, Strings, Strings, std::vector<int64_t>> memory_entries() {
  const std::vector<Entry> entries = copy_entries();
  std::vector<torch::CapturedTraceback *> stacks;
  for (const Entry &entry : entries) {
    if (entry.stack) stacks.push_back(entry.stack.get());
  }
  const torch::SymbolizedTracebacks symbols = torch::symbolize(stacks);
  auto stack = symbols.tracebacks.begin();
  Rows rows;
  for (const Entry &entry : entries) {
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
