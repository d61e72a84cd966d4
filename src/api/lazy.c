#include "api/lazy.h"

#include "api/enter.h"
#include "runtime/lazy.h"
#include "runtime/queue.h"

glia_status_t glia_lazy_read(int32_t buffer) {
  GLIA_TRY(glia_enter());
  return glia_leave(glia_queue_finish_for(buffer, true));
}

bool glia_lazy_uses(int32_t buffer) {
  glia_lock();
  bool uses = glia_queue_is_in_the_way(buffer, true);
  glia_unlock();
  return uses;
}

glia_status_t glia_lazy_finish_collectives(void) {
  if (!glia_lock_unless_forked()) return GLIA_OK;
  return glia_leave(glia_queue_finish_collectives());
}

glia_status_t glia_lazy_precision(glia_dtype_t dtype, glia_dtype_t *out_held) {
  GLIA_TRY(glia_enter());
  *out_held = glia_precision_dtype(glia_config.lazy_precision, dtype);
  return glia_leave(GLIA_OK);
}

bool glia_lazy_news(glia_lazy_graph_t *out_graph) {
  glia_lock();
  bool found = glia_lazy_take_news(out_graph);
  glia_unlock();
  return found;
}

glia_status_t glia_lazy_give_files(uint64_t identity, const char *source_path,
                                   const char *program_path) {
  glia_lock();
  return glia_leave(glia_lazy_place(identity, source_path, program_path));
}

void glia_lazy_want_differences(void) {
  glia_lock();
  glia_lazy_explain_differences();
  glia_unlock();
}
