// What Python calls. Loading the library changes nothing; `glia_shim_install` makes the device.
//
// Plain C functions serve what cannot throw. The rest are operators of the namespace `glia`, for
// which PyTorch converts values and exceptions, and releases the GIL.
#include <exception>
#include <list>
#include <string>

#include "delegate.h"
#include "device.h"
#include "generator.h"
#include "graphs.h"
#include "hooks.h"
#include "kernels.h"
#include "storage.h"

namespace glia {
namespace {

// Registrations last as long as their Library, and these must outlast every tensor.
torch::Library &permanent_library(torch::Library::Kind kind, const char *space,
                                  std::optional<c10::DispatchKey> key) {
  static auto *const libraries = new std::list<torch::Library>;
  return libraries->emplace_back(kind, space, key, __FILE__, __LINE__);
}

void define_operators(torch::Library &library) {
  library.def("handle_signals() -> ()");
  library.def("default_generator(int device) -> Generator?", [](int64_t device) {
    return std::optional(default_generator(resolve_device(static_cast<c10::DeviceIndex>(device))));
  });
  library.def("delegated_ops() -> Dict(str, int)", [] {
    c10::Dict<std::string, int64_t> counts;
    for (const auto &[name, count] : delegation_counts()) counts.insert(name, count);
    return counts;
  });
  define_graph_operators(library);
}

void install() {
  using c10::DispatchKey;
  using torch::Library;
  register_hooks();
  register_device_guard();
  register_allocator();
  register_host_caller();
  define_operators(permanent_library(Library::FRAGMENT, "glia", std::nullopt));
  Library &aten = permanent_library(Library::IMPL, "aten", DispatchKey::PrivateUse1);
  register_tensor_kernels(aten);
  register_copy_kernels(aten);
  register_attention_choice(aten);
  register_generic_kernels(aten);
  register_autograd_kernels(
      permanent_library(Library::IMPL, "aten", DispatchKey::AutogradPrivateUse1));
  register_fallback(permanent_library(Library::IMPL, "_", DispatchKey::PrivateUse1));
  for (const DispatchKey key :
       {DispatchKey::SparsePrivateUse1, DispatchKey::SparseCsrPrivateUse1,
        DispatchKey::QuantizedPrivateUse1, DispatchKey::NestedTensorPrivateUse1}) {
    register_refusal(permanent_library(Library::IMPL, "_", key));
  }
}

}  // namespace
}  // namespace glia

extern "C" {

// Returns null, or why it failed.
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

GLIA_API void glia_shim_seed_all(uint64_t seed) {
  glia::seed_default_generators(seed);
}

GLIA_API void glia_shim_release_graph(int64_t graph) {
  glia::release_graph(graph);
}

GLIA_API void glia_shim_reset_counters() {
  glia::reset_delegation_counts();
}
}
