// libglia's graph takes views and gives buffers. Which tensors the outputs are, since several may
// share a buffer or be views of an input, is kept here.
#include "graphs.h"

#include <ATen/EmptyTensor.h>

#include <bit>
#include <memory>
#include <unordered_map>

#include "device.h"
#include "generator.h"
#include "status.h"
#include "storage.h"
#include "trace.h"
#include "values.h"

namespace glia {
namespace {

using Tensors = std::vector<at::Tensor>;

struct Output {
  size_t source;     // counts through the inputs, then the new buffers
  glia_view_t view;  // within an input, its offset is from that input's first element
};

struct Graph {
  c10::Device device{kNeuron};
  glia_compiled_graph_t *compiled = nullptr;
  size_t input_count = 0;
  std::vector<size_t> buffer_bytes;
  std::vector<Output> outputs;
};

struct Capture {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  Tensors placeholders;
};

thread_local std::unique_ptr<Capture> this_capture;

glia_view_t graph_view(const at::Tensor &tensor, c10::Device device) {
  glia_view_t view;
  TORCH_CHECK(tensor.is_privateuseone() && to_view(tensor, view) == device.index(), "a graph on ",
              device, " cannot hold this ", tensor.scalar_type(), " tensor on ", tensor.device());
  return view;
}

// Returns a placeholder with the layout of each input.
Tensors capture_begin(c10::Device device, const Tensors &inputs) {
  check(glia_capture_begin());
  this_capture = std::make_unique<Capture>();
  this_capture->graph->device = device = resolve_device(device);
  this_capture->graph->input_count = inputs.size();
  for (const at::Tensor &input : inputs) {
    glia_view_t view = graph_view(input, device);
    view.offset = 0;
    const size_t bytes =
        at::detail::computeStorageNbytes(input.sizes(), input.strides(), input.itemsize());
    this_capture->placeholders.push_back(view_storage(allocate_storage(bytes, device), view));
  }
  return this_capture->placeholders;
}

void capture_abandon() {
  glia_capture_abandon();
  this_capture.reset();
}

// Returns the graph, whether it came from the persistent cache, whether it was looked for there,
// the nanoseconds that it took and the bytes of its program.
std::tuple<int64_t, bool, bool, int64_t, int64_t> capture_end(const Tensors &outputs) {
  TORCH_CHECK(this_capture, "this thread is not capturing a graph");
  const std::unique_ptr<Capture> capture = std::move(this_capture);
  Graph &graph = *capture->graph;
  std::unordered_map<int32_t, size_t> sources;  // by buffer
  std::vector<glia_view_t> inputs;
  for (const at::Tensor &placeholder : capture->placeholders) {
    inputs.push_back(graph_view(placeholder, graph.device));
    sources.emplace(inputs.back().buffer, sources.size());
  }
  std::vector<int32_t> buffers;
  for (const at::Tensor &output : outputs) {
    const glia_view_t view = graph_view(output, graph.device);
    const auto [source, is_new] = sources.emplace(view.buffer, sources.size());
    if (is_new) {
      buffers.push_back(view.buffer);
      graph.buffer_bytes.push_back(output.storage().nbytes());
    }
    graph.outputs.push_back({source->second, view});
  }
  glia_compile_report_t report;
  check(glia_capture_end(inputs.data(), static_cast<int>(inputs.size()), buffers.data(),
                         static_cast<int>(buffers.size()), &graph.compiled, &report));
  return {std::bit_cast<int64_t>(capture->graph.release()), report.from_cache, report.cache_is_on,
          report.nanoseconds, report.program_bytes};
}

at::Tensor view_input(const at::Tensor &input, glia_view_t view) {
  const int64_t start = input.storage_offset() * input.element_size();
  const int64_t itemsize = glia_dtype_size(static_cast<glia_dtype_t>(view.dtype));
  TORCH_CHECK(start % itemsize == 0, "a tensor at byte ", start,
              " of its storage cannot be viewed as elements of ", itemsize, " bytes");
  view.offset += start / itemsize;
  at::Tensor result = view_storage(input.storage(), view);
  // Autograd must notice if the input changes while this view is saved for backward.
  if (!input.is_inference() && !result.is_inference()) {
    result.unsafeGetTensorImpl()->set_version_counter(
        input.unsafeGetTensorImpl()->version_counter());
  }
  return result;
}

// Returns nothing, and does nothing, if the graph was not made for inputs like these.
std::optional<Tensors> graph_enqueue(int64_t address, const Tensors &inputs) {
  const Graph &graph = *std::bit_cast<const Graph *>(address);
  if (inputs.size() != graph.input_count) return std::nullopt;
  std::vector<glia_view_t> views(inputs.size());
  for (size_t i = 0; i < inputs.size(); i++) {
    if (!inputs[i].is_privateuseone() || to_view(inputs[i], views[i]) != graph.device.index()) {
      return std::nullopt;
    }
  }
  std::vector<int32_t> buffers(graph.buffer_bytes.size());
  const glia_status_t status = resume([&] {
    trace_caller();
    return Generator::of(std::nullopt, graph.device).draw([&](glia_random_state_t *random) {
      return glia_graph_enqueue(graph.compiled, graph.device.index(), views.data(), random,
                                buffers.data());
    });
  });
  if (status == GLIA_UNSUPPORTED) return std::nullopt;
  check(status);

  std::vector<c10::Storage> storages;
  storages.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); i++) {
    storages.push_back(make_storage(own_buffer(buffers[i], graph.device), graph.buffer_bytes[i]));
  }
  Tensors outputs;
  outputs.reserve(graph.outputs.size());
  for (const auto &[source, view] : graph.outputs) {
    outputs.push_back(source < inputs.size()
                          ? view_input(inputs[source], view)
                          : view_storage(storages[source - inputs.size()], view));
  }
  return outputs;
}

}  // namespace

void release_graph(int64_t address) {
  const std::unique_ptr<Graph> graph(std::bit_cast<Graph *>(address));
  glia_compiled_graph_release(graph->compiled);
}

bool capturing() {
  return this_capture != nullptr;
}

void define_graph_operators(torch::Library &library) {
  library.def("capture_begin", capture_begin);
  library.def("capture_abandon", capture_abandon);
  library.def("capture_end", capture_end);
  // Results may be views of inputs or of each other. PyTorch checks that against the schema.
  library.def("graph_enqueue(int graph, Tensor(a)[] inputs) -> Tensor(a)[]?", graph_enqueue);
}

}  // namespace glia
