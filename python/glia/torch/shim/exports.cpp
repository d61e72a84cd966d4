// What Python calls. Loading the library changes nothing; `glia_shim_install` makes the device.
//
// Plain C functions serve what cannot throw. The rest are operators of the namespace `glia`, for
// which PyTorch converts values and exceptions, and releases the GIL.
#include "exports.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/record_function.h>

#include <exception>
#include <list>
#include <string>

#include "device.h"
#include "generator.h"
#include "graphs.h"
#include "hooks.h"
#include "kernels.h"
#include "lazy_notes.h"
#include "memory_history.h"
#include "phase.h"
#include "profiler.h"
#include "storage.h"
#include "trace.h"

namespace glia {
namespace {

// Registrations last as long as their Library, and these must outlast every tensor.
torch::Library &permanent_library(torch::Library::Kind kind, const char *space,
                                  std::optional<c10::DispatchKey> key) {
  static auto *const libraries = new std::list<torch::Library>;
  return libraries->emplace_back(kind, space, key, __FILE__, __LINE__);
}

void install_device(c10::DeviceType type) {
  using torch::Library;
  const c10::DispatchKey key = dispatch_key(type);
  const c10::BackendComponent backend = c10::toBackendComponent(key);
  const auto key_for = [&](c10::DispatchKey functionality) {
    return c10::toRuntimePerBackendFunctionalityKey(functionality, backend);
  };
  register_device_guard(type);
  register_allocator(type);
  Library &aten = permanent_library(Library::IMPL, "aten", key);
  Library &autograd =
      permanent_library(Library::IMPL, "aten", key_for(c10::DispatchKey::AutogradFunctionality));
  register_tensor_kernels(aten);
  register_copy_kernels(aten);
  register_autograd_kernels(autograd);
  if (type == kXla) {
    register_lazy_views(aten);
    register_dense_gradients(aten);
    register_whole_operators(aten);
    register_whole_operators(autograd);
  } else {
    register_strided_views(aten);
    register_argsort(autograd);
    register_attention_choice(aten);
    register_cell_choice(autograd);
  }
  register_generic_kernels(aten, key);
  register_own_kernels(permanent_library(Library::IMPL, "glia", key), key);
  register_fallback(permanent_library(Library::IMPL, "_", key));
  for (const c10::DispatchKey kind :
       {c10::DispatchKey::Sparse, c10::DispatchKey::SparseCsr, c10::DispatchKey::Quantized,
        c10::DispatchKey::NestedTensor}) {
    register_refusal(permanent_library(Library::IMPL, "_", key_for(kind)));
  }
}

void define_operators(torch::Library &library) {
  library.def("handle_signals() -> ()");
  // It takes no Device, which would be traced as a use of the device.
  library.def(
      "default_generator(bool lazy, int index) -> Generator?", [](bool lazy, int64_t index) {
        const c10::Device device(lazy ? kXla : kNeuron, static_cast<c10::DeviceIndex>(index));
        return std::optional(default_generator(resolve_device(device)));
      });
  library.def("install_xla() -> ()", [] { install_device(kXla); });
  library.def("compute_lazy(Tensor[] tensors) -> ()",
              [](at::TensorList tensors) { request_tensors(GLIA_LAZY_COMPUTE, tensors); });
  define_flash_operators(library);
  define_graph_operators(library);
  define_memory_operators(library);
}

void install() {
  register_hooks();
  register_phase();
  register_profiler();
  define_operators(permanent_library(torch::Library::FRAGMENT, "glia", std::nullopt));
  install_device(kNeuron);
}

}  // namespace
}  // namespace glia

extern "C" {

GLIA_API const char *glia_shim_install() {
  static std::string failure;
  try {
    glia::install();
    return nullptr;
  } catch (const c10::Error &error) {
    failure = error.msg();
  } catch (const std::exception &error) {
    failure = error.what();
  }
  return failure.c_str();
}

GLIA_API void glia_shim_hide_devices(bool hidden) {
  glia::hide_devices(hidden);
}

GLIA_API void glia_shim_trace_calls(bool on) {
  glia::trace_calls(on);
}

GLIA_API void glia_shim_seed_all(uint64_t seed) {
  glia::seed_default_generators(seed);
}

GLIA_API void glia_shim_release_graph(int64_t graph) {
  glia::release_graph(graph);
}

GLIA_API bool glia_shim_is_profiling(bool continuous) {
  return glia::is_profiling(continuous);
}

GLIA_API bool glia_shim_ranges_are_observed() {
  // Dispatch modes and tracers each add a key.
  return at::hasCallbacks() || at::impl::torch_function_mode_enabled() ||
         !c10::default_included_set.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
}

GLIA_API int glia_shim_profile_count() {
  return glia::profile_count();
}
}
