// The private API for compiled graphs: capture calls once, then join the queue in one call.
#ifndef GLIA_API_GRAPHS_H
#define GLIA_API_GRAPHS_H

#include "executor/host_call.h"
#include "glia/glia.h"
#include "lower/call.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct glia_compiled_graph glia_compiled_graph_t;

// Until it ends, this thread's glia_queue_call records into a graph and leaves its generator alone,
// the buffers that the thread creates are placeholders, which count against no device, and mapping
// or synchronizing fails with GLIA_INVALID.
GLIA_API glia_status_t glia_capture_begin(void);

// Ends the capture, if there is one, with no result.
GLIA_API void glia_capture_abandon(void);

// Records a call back into the framework, in this thread's capture or else in the queue. The
// outputs come first, and one that is updated is listed again as an input. Unless this pauses, it
// takes `call` over, after a failure too.
GLIA_API glia_status_t glia_queue_host_call(glia_host_call_t *call, const glia_view_t *views,
                                            int output_count, int view_count, bool lazy);

// Gives the framework's kernel for GLIA_PRODUCT_ON_HOST. It gets a MATMUL's views, and must last.
// Call this before any operator.
GLIA_API void glia_offer_host_product(const glia_host_call_t *call);

typedef struct glia_compile_report {
  bool from_cache;   // the persistent cache had it, and nothing was compiled
  bool cache_is_on;  // it was looked for there
  int64_t nanoseconds, program_bytes, source_instructions, instructions;
} glia_compile_report_t;

// Ends the capture, whatever comes of it, and compiles it or loads it from the persistent cache.
// `inputs` are views of distinct buffers, and may be written. `outputs` are distinct placeholders
// that are not inputs. Any other buffer from before the capture is a constant, which the graph
// holds.
GLIA_API glia_status_t glia_capture_end(const glia_view_t *inputs, int input_count,
                                        const int32_t *outputs, int output_count,
                                        glia_compiled_graph_t **out_graph,
                                        glia_compile_report_t *out_report);

// Queues the graph on these inputs, and gives one new buffer per output, which the caller owns.
// Inputs may have other offsets than in the capture, and may share buffers. GLIA_UNSUPPORTED (with
// no message) says that they differ in type, shape or strides, or that one which the graph writes
// may overlap another, or that an observer of calls has come since the capture. `random` is
// advanced. After anything but GLIA_OK, nothing has changed.
GLIA_API glia_status_t glia_graph_enqueue(glia_compiled_graph_t *graph, int device,
                                          const glia_view_t *inputs, glia_random_state_t *random,
                                          int32_t *out_buffers);

// Safe while the graph is still queued.
GLIA_API void glia_compiled_graph_release(glia_compiled_graph_t *graph);

// The persistent cache's folder (for glia_text_free), its size limit, and whether it is in use.
GLIA_API glia_status_t glia_cache_settings(char **out_folder, int64_t *out_max_bytes,
                                           bool *out_enabled);

// These keep a cache within its size (cache/prune.h), and take no lock. The first takes the
// folder above, or a version folder of the lazy device's cache; the second a module just written.
GLIA_API glia_status_t glia_cache_prune(const char *folder);
GLIA_API glia_status_t glia_cache_add_module(const char *folder);

// Compiles a saved graph (cache/source_file.h) into a program's file. Takes no lock.
GLIA_API glia_status_t glia_compile_file(const char *source_path, const char *program_path);

// Tells builds of libglia apart, none of which uses another's files.
GLIA_API uint64_t glia_build_number(void);

// A cached program as text, for glia_text_free. Its first line is a summary.
GLIA_API glia_status_t glia_explain_file(const char *path, char **out_text);

#ifdef __cplusplus
}
#endif

#endif
