#include "runtime/capture.h"

static _Thread_local glia_capture_t *current;

glia_capture_t *glia_capture_current(const glia_context_t *context) {
  return current && current->context == context ? current : NULL;
}

glia_status_t glia_capture_open(glia_context_t *context) {
  if (current) return glia_fail(GLIA_INVALID, "this thread is already capturing a graph");
  current = glia_alloc(sizeof *current);
  if (!current) return GLIA_OUT_OF_MEMORY;
  *current = (glia_capture_t){.context = context,
                              .recording.memory = &context->memory,
                              .is_traced = glia_trace_wants_calls(&context->trace)};
  return GLIA_OK;
}

void glia_capture_close(glia_context_t *context) {
  glia_capture_t *capture = glia_capture_current(context);
  if (!capture) return;
  current = NULL;
  glia_recording_release(&capture->recording);
  glia_call_log_release(&capture->log);
  glia_free(capture);
}
