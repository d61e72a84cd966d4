// A compiled graph: a capture after the passes. Running it adds its instructions to the queue,
// where they fuse with the work around them. api/graphs.h has the contracts.
#ifndef GLIA_RUNTIME_COMPILED_GRAPH_H
#define GLIA_RUNTIME_COMPILED_GRAPH_H

#include "compiler/program.h"
#include "runtime/capture.h"

typedef struct glia_graph_port {
  glia_view_t view;  // of an input, as captured; `buffer` is the program's
  bool written;
} glia_graph_port_t;

// The bytes that an input reaches.
typedef struct glia_input_span {
  int32_t buffer;
  bool written;
  int64_t begin, end;
} glia_input_span_t;

typedef struct glia_compiled_graph {
  glia_context_t *context;
  glia_program_t program;  // its arena holds the arrays below
  int input_count, output_count;
  glia_graph_port_t *inputs;
  int32_t *outputs;               // the program's buffers
  int32_t *constants;             // per buffer: a handle that the graph holds, or GLIA_NO_HANDLE
  glia_host_call_t **host_calls;  // which it holds
  int64_t host_call_count;
  uint64_t random_advance;
  bool from_cache, cache_is_on;
  bool is_traced;  // it has a log of its calls, and the passes are left to the queue
  glia_call_log_t log;
  // Room for one run.
  int32_t *handles;          // per buffer
  int64_t *shifts;           // per buffer
  glia_input_span_t *spans;  // per input
} glia_compiled_graph_t;

typedef struct glia_graph_signature {
  const glia_view_t *inputs;
  const int32_t *outputs;
  int input_count, output_count;
} glia_graph_signature_t;

// Uses up the capture's recording and log. The caller destroys the graph, after a failure too.
glia_status_t glia_compiled_graph_build(glia_context_t *context, glia_compiled_graph_t *graph,
                                        glia_capture_t *capture,
                                        const glia_graph_signature_t *signature);

glia_status_t glia_compiled_graph_run(glia_compiled_graph_t *graph, int device,
                                      const glia_view_t *inputs, glia_random_state_t *random,
                                      int32_t *out_buffers);

void glia_compiled_graph_destroy(glia_compiled_graph_t *graph);

#endif
