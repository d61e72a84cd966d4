// Whatever two pages and /proc hold, they are refused or give a report with only finite numbers.
//
// A page is too large to be found by chance, so the input is a list of changes to a sound one: two
// bytes that choose a word, and eight to put there. The second page is the first with more changes.
#include <stdlib.h>
#include <string.h>

#include "analysis/monitor/report.h"

enum { CHANGE_BYTES = 10, WORDS = sizeof(glia_page_t) / 8 };

static void change(glia_page_t *page, const uint8_t *data, size_t size) {
  for (size_t at = 0; at + CHANGE_BYTES <= size; at += CHANGE_BYTES) {
    size_t word = (size_t)(data[at] | data[at + 1] << 8) % WORDS;
    memcpy((char *)page + 8 * word, data + at + 2, 8);
  }
}

static void fill(glia_sample_t *sample, glia_sampled_process_t *process, const glia_page_t *page,
                 const char *line, int64_t time_ns) {
  *process = (glia_sampled_process_t){.pid = 1, .time_ns = time_ns};
  if (glia_page_read(page, sizeof *page, &process->page) != GLIA_OK) process->error[0] = '!';
  (void)glia_process_usage_parse(&process->usage, line);
  *sample = (glia_sample_t){.time_ns = time_ns, .processes = {process, 1, 1}};
  if (glia_host_usage_parse(&sample->host, line) != GLIA_OK) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static glia_page_t page, copy;
  static glia_sampled_process_t processes[2];
  page = (glia_page_t){.cores[0].in_use = 1, .programs[0].id = 1};
  glia_page_identify(&page.identity, &(glia_target_t){.instance = glia_instances, .lnc = 1});
  page.identity.started_ns = 1;

  char *lines[2] = {strndup((const char *)data, size / 2), strndup((const char *)data, size)};
  void *aligned = malloc(size + 1);
  if (!lines[0] || !lines[1] || !aligned) abort();
  memcpy(aligned, data, size);
  if (glia_page_read(aligned, (int64_t)size, &copy) == GLIA_OK && size != sizeof page) abort();

  glia_sample_t samples[2];
  change(&page, data, size / 2);
  fill(&samples[0], &processes[0], &page, lines[0], 1000);
  change(&page, data, size);
  fill(&samples[1], &processes[1], &page, lines[1], size % 2 ? 1000 : 1000000000);
  glia_text_t text = {0};
  char *report;
  glia_report_print(&text, &samples[0], &samples[1]);
  if (glia_text_finish(&text, &report) != GLIA_OK) abort();
  bool in_string = false;
  for (const char *c = report; *c; c++) {
    in_string ^= *c == '"';
    bool is_finite = strncmp(c, "nan", 3) != 0 && strncmp(c, "inf", 3) != 0;
    if ((unsigned char)*c < ' ' || (!in_string && (*c == '-' || !is_finite))) abort();
  }
  if (in_string) abort();

  glia_free(report);
  for (int i = 0; i < 2; i++) {
    glia_free(samples[i].host.cpus.items);
    free(lines[i]);
  }
  free(aligned);
  return 0;
}
