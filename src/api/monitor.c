#include "api/monitor.h"

#include "analysis/monitor/directory.h"
#include "analysis/monitor/report.h"
#include "api/process.h"

void glia_monitor_join(void) {
  glia_page_identity_t identity;
  glia_page_identify(&identity, NULL);
  glia_lock();
  if (!glia_own_page) (void)glia_directory_publish(&identity);
  glia_unlock();
}

glia_status_t glia_monitor_sample(glia_sample_t **out_sample) {
  return glia_sample_take(out_sample);
}

void glia_monitor_sample_free(glia_sample_t *sample) {
  glia_sample_destroy(sample);
}

glia_status_t glia_monitor_report(const glia_sample_t *before, const glia_sample_t *after,
                                  char **out_json) {
  glia_text_t text = {0};
  glia_report_print(&text, before, after);
  return glia_text_finish(&text, out_json);
}
