#include "runtime/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/executables.h"

enum { MAX_ROWS = 512, LABEL_BYTES = 64 };

typedef struct row {
  char label[LABEL_BYTES];
  int64_t calls, nanoseconds;
  double flops;
} row_t;

static row_t rows[MAX_ROWS];
static int row_count;

// Products are told apart by shape and layout, and fused groups by their last operator and size.
static void make_label(char label[LABEL_BYTES], const glia_instruction_t *instruction) {
  const char *name = glia_opcodes[instruction->opcode].name;
  const char *origin = glia_origin_name(instruction->origin);
  if (instruction->opcode == GLIA_OP_MATMUL) {
    const glia_view_t *a = glia_inputs(instruction), *b = a + 1;
    (void)snprintf(label, LABEL_BYTES, "%s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " %c%c%s",
                   name, a->shape[0], a->shape[1], b->shape[2], a->shape[2],
                   a->stride[2] == 1 ? 'n' : 't', b->stride[2] == 1 ? 'n' : 't',
                   instruction->node_count ? " +epilogue" : "");
  } else if (instruction->opcode >= GLIA_OP_CONVOLUTION &&
             instruction->opcode <= GLIA_OP_CONVOLUTION_WEIGHT) {
    glia_convolution_views_t v = glia_convolution_views(instruction);
    (void)snprintf(label, LABEL_BYTES,
                   "%s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " to %" PRId64 "x%" PRId64,
                   name, v.w->shape[0], v.w->shape[3], v.w->shape[1], v.w->shape[2], v.y->shape[1],
                   v.y->shape[2]);
  } else if (instruction->opcode == GLIA_OP_MAP && origin) {
    (void)snprintf(label, LABEL_BYTES, "%s %s, %d nodes", name, origin, instruction->node_count);
  } else {
    (void)snprintf(label, LABEL_BYTES, "%s", name);
  }
}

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

void glia_profile_add(const glia_instruction_t *instruction, int64_t nanoseconds) {
  if (row_count == 0 && atexit(print_table) != 0) return;
  char label[LABEL_BYTES];
  make_label(label, instruction);
  int r = 0;
  while (r < row_count && strcmp(rows[r].label, label) != 0) r++;
  if (r == MAX_ROWS) {
    r--;
  } else if (r == row_count) {
    row_count++;
    (void)snprintf(rows[r].label, LABEL_BYTES, "%s", row_count == MAX_ROWS ? "others" : label);
  }
  const glia_runner_t *runner = &glia_runners[instruction->opcode];
  rows[r].calls++;
  rows[r].nanoseconds += nanoseconds;
  rows[r].flops += runner->flops ? runner->flops(instruction) : 0;
}
