#include "runtime/capture.h"

static _Thread_local glia_capture_t *current;

glia_capture_t *glia_capture_current(void) {
  return current;
}

glia_status_t glia_capture_open(void) {
  if (current) return glia_fail(GLIA_INVALID, "this thread is already capturing a graph");
  current = glia_alloc(sizeof *current);
  return current ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

void glia_capture_close(void) {
  if (!current) return;
  glia_recording_release(&current->recording);
  glia_free(current);
  current = NULL;
}
