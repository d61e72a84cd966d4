#include "analysis/profile/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/profile/describe.h"
#include "base/settings.h"

enum { MAX_ROWS = 512 };

typedef struct row {
  char label[GLIA_LABEL_BYTES];
  int64_t calls, nanoseconds;
  double flops;
} row_t;

static row_t rows[MAX_ROWS];
static int row_count;

static int by_falling_time(const void *a, const void *b) {
  int64_t x = ((const row_t *)a)->nanoseconds, y = ((const row_t *)b)->nanoseconds;
  return (x < y) - (x > y);
}

static void print_table(void) {
  double total = 0;
  for (int r = 0; r < row_count; r++) total += (double)rows[r].nanoseconds;
  qsort(rows, (size_t)row_count, sizeof *rows, by_falling_time);
  (void)fprintf(stderr, "glia: time per kernel (matmul sizes are batch x m x n x k)\n");
  (void)fprintf(stderr, "%-52s %8s %11s %6s %8s\n", "kernel", "calls", "ms", "share", "GFLOP/s");
  for (const row_t *row = rows; row < rows + row_count; row++) {
    double time = (double)row->nanoseconds;
    (void)fprintf(stderr, "%-52s %8" PRId64 " %11.3f %5.1f%%", row->label, row->calls, time / 1e6,
                  100 * time / total);
    if (row->flops > 0) (void)fprintf(stderr, " %8.1f", row->flops / time);
    (void)fputc('\n', stderr);
  }
  (void)fprintf(stderr, "%-52s %8s %11.3f\n", "total", "", total / 1e6);
}

static void add(const glia_profile_event_t *event) {
  if (row_count == 0 && atexit(print_table) != 0) return;
  int r = 0;
  while (r < row_count && strcmp(rows[r].label, event->label) != 0) r++;
  if (r == MAX_ROWS) {
    r--;
  } else if (r == row_count) {
    row_count++;
    (void)snprintf(rows[r].label, GLIA_LABEL_BYTES, "%s",
                   row_count == MAX_ROWS ? "others" : event->label);
  }
  rows[r].calls++;
  rows[r].nanoseconds += event->end - event->start;
  rows[r].flops += event->flops;
}

static void notify(glia_observer_t *observer, glia_event_t kind, const void *subject) {
  (void)observer;
  glia_profile_event_t event;
  if (glia_profile_describe(kind, subject, &event)) add(&event);
}

glia_status_t glia_profile_table_configure(glia_trace_t *trace) {
  static glia_observer_t observer = {.notify = notify, .events = GLIA_PROFILE_EVENTS};
  bool wanted = false;
  GLIA_TRY(glia_setting_flag("GLIA_PROFILE", &wanted));
  (wanted ? glia_trace_add_observer : glia_trace_remove_observer)(trace, &observer);
  return GLIA_OK;
}
