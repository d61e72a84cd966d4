#include "api/graphs.h"

#include <fcntl.h>

#include "api/process.h"
#include "base/clock.h"
#include "base/linux/build_id.h"
#include "cache/disk_cache.h"
#include "cache/prune.h"
#include "lower/lower.h"
#include "runtime/compiled_graph.h"
#include "runtime/opaque.h"

glia_status_t glia_capture_begin(void) {
  GLIA_TRY(glia_enter());
  return glia_leave(glia_capture_open(&glia_process));
}

void glia_capture_abandon(void) {
  if (!glia_lock_unless_forked()) return;
  glia_capture_close(&glia_process);
  glia_unlock();
}

glia_status_t glia_queue_host_call(glia_host_call_t *call, const glia_view_t *views,
                                   int output_count, int view_count, bool lazy) {
  glia_status_t status = glia_enter();
  if (status != GLIA_OK) {
    call->release(call);
    return status;
  }
  return glia_leave(
      glia_opaque_host_call(&glia_process, call, views, output_count, view_count, lazy));
}

void glia_offer_host_product(const glia_host_call_t *call) {
  glia_process.executor.host_product = call;
}

static glia_status_t end_capture(const glia_graph_signature_t *signature,
                                 glia_compiled_graph_t **out_graph,
                                 glia_compile_report_t *out_report) {
  glia_capture_t *capture = glia_capture_current(&glia_process);
  if (!capture) return glia_fail(GLIA_INVALID, "this thread is not capturing a graph");
  int64_t start = glia_clock_ns();
  glia_compiled_graph_t *graph = glia_alloc(sizeof *graph);
  glia_status_t status = graph ? glia_compiled_graph_build(&glia_process, graph, capture, signature)
                               : GLIA_OUT_OF_MEMORY;
  glia_capture_close(&glia_process);
  if (status != GLIA_OK) {
    glia_compiled_graph_release(graph);
    return status;
  }
  *out_graph = graph;
  *out_report = (glia_compile_report_t){.from_cache = graph->from_cache,
                                        .cache_is_on = graph->cache_is_on,
                                        .nanoseconds = glia_clock_ns() - start,
                                        .program_bytes = glia_graph_bytes(&graph->program.graph),
                                        .source_instructions = graph->program.source_instructions,
                                        .instructions = graph->program.graph.instructions.count};
  glia_counters_t *counters = &glia_process.trace.counters;
  ++*(graph->from_cache ? &counters->graphs_loaded : &counters->graphs_compiled);
  counters->graph_compile_ns += out_report->nanoseconds;
  return GLIA_OK;
}

glia_status_t glia_capture_end(const glia_view_t *inputs, int input_count, const int32_t *outputs,
                               int output_count, glia_compiled_graph_t **out_graph,
                               glia_compile_report_t *out_report) {
  GLIA_TRY(glia_enter());
  glia_graph_signature_t signature = {inputs, outputs, input_count, output_count};
  return glia_leave(end_capture(&signature, out_graph, out_report));
}

glia_status_t glia_graph_enqueue(glia_compiled_graph_t *graph, int device,
                                 const glia_view_t *inputs, glia_random_state_t *random,
                                 int32_t *out_buffers) {
  if (glia_capture_current(&glia_process)) {
    return glia_fail(GLIA_INVALID, "a compiled graph cannot run while another is being captured");
  }
  GLIA_TRY(glia_enter());
  return glia_leave(glia_compiled_graph_run(graph, device, inputs, random, out_buffers));
}

void glia_compiled_graph_release(glia_compiled_graph_t *graph) {
  if (!graph || !glia_lock_unless_forked()) return;
  glia_compiled_graph_destroy(graph);
  glia_free(graph);
  glia_unlock();
}

glia_status_t glia_cache_settings(char **out_folder, int64_t *out_max_bytes, bool *out_enabled) {
  glia_disk_cache_t cache;
  GLIA_TRY(glia_disk_cache_configure(&cache));
  *out_max_bytes = cache.max_bytes;
  *out_enabled = cache.enabled;
  glia_text_t text = {0};
  glia_text_print(&text, "%s", cache.folder);
  return glia_text_finish(&text, out_folder);
}

glia_status_t glia_cache_prune(const char *folder) {
  int64_t max_bytes;
  GLIA_TRY(glia_prune_limit(&max_bytes));
  glia_prune_cache(folder, max_bytes);
  return GLIA_OK;
}

glia_status_t glia_cache_add_module(const char *folder) {
  int64_t max_bytes;
  GLIA_TRY(glia_prune_limit(&max_bytes));
  glia_prune_after_module(folder, max_bytes);
  return GLIA_OK;
}

glia_status_t glia_compile_file(const char *source_path, const char *program_path) {
  glia_words_t source = {0}, program = {0};
  const char *culprit = source_path;
  glia_status_t status = glia_file_read(AT_FDCWD, source_path, &source);
  if (status == GLIA_OK) status = glia_source_compile_file(source.items, source.count, &program);
  if (status == GLIA_OK) {
    culprit = program_path;
    status = glia_file_write(AT_FDCWD, program_path, &program);
  }
  glia_free(source.items);
  glia_free(program.items);
  return status == GLIA_OK ? status : glia_fail(status, "%s: %s", culprit, glia_message());
}

uint64_t glia_build_number(void) {
  return glia_build_id();
}

glia_status_t glia_explain_file(const char *path, char **out_text) {
  glia_program_t program;
  bool same_build;
  glia_text_t text = {0};
  glia_status_t status = glia_disk_cache_inspect(path, &program, &same_build);
  // Another build may number its operators otherwise.
  if (status == GLIA_OK)
    glia_program_explain(&text, &program, same_build ? glia_origin_name : NULL);
  glia_program_release(&program);
  return status == GLIA_OK ? glia_text_finish(&text, out_text) : status;
}
