// What Python calls in the shim. It is C, since `make binding` reads it.
#ifndef GLIA_SHIM_EXPORTS_H
#define GLIA_SHIM_EXPORTS_H

#include <stdbool.h>

#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

// Makes the device. Returns null, or why it failed.
GLIA_API const char *glia_shim_install(void);
GLIA_API void glia_shim_prepare_for_exit(void);
GLIA_API void glia_shim_hide_devices(bool hidden);
GLIA_API void glia_shim_seed_all(uint64_t seed);
GLIA_API void glia_shim_release_graph(int64_t graph);
GLIA_API int glia_shim_profile_count(void);
// Whether a profile is recording the device; with `continuous`, one that may be exported meanwhile.
GLIA_API bool glia_shim_is_profiling(bool continuous);
// Whether anything would notice a `record_function` on this thread: a profiler, a mode or a tracer.
GLIA_API bool glia_shim_ranges_are_observed(void);
// Whether calls are reported to the trace. That takes the GIL, so it must stop before Python does.
GLIA_API void glia_shim_trace_calls(bool on);

#ifdef __cplusplus
}
#endif

#endif
