// The memory plan. Walking the instructions, a temporary takes the best-fitting free range of one
// shared block at its first use, and gives it back after its last.
#include "base/ranges.h"
#include "compiler/pass.h"

// Past this many free ranges the smallest is abandoned, which keeps the time linear.
enum { MAX_FREE_RANGES = 256 };

static int64_t place(glia_program_t *program, glia_ranges_t *free_ranges, int64_t size) {
  int64_t start = glia_ranges_take(free_ranges, size);
  if (start >= 0) return start;
  start = program->temporary_bytes;
  if (free_ranges->count > 0) {
    const glia_free_range_t *last = &free_ranges->items[free_ranges->count - 1];
    if (last->start + last->size == start) start = free_ranges->items[--free_ranges->count].start;
  }
  program->temporary_bytes = start + size;
  return start;
}

static void abandon_smallest(glia_ranges_t *free_ranges) {
  int64_t smallest = INT64_MAX;
  for (int64_t i = 0; i < free_ranges->count; i++) {
    smallest = glia_min(smallest, free_ranges->items[i].size);
  }
  glia_ranges_take(free_ranges, smallest);
}

void glia_pass_plan(glia_pass_t *pass, bool reuse) {
  glia_graph_t *graph = pass->graph;
  glia_program_t *program = pass->program;
  int64_t *offsets = GLIA_ARENA_NEW(&program->graph.arena, int64_t, graph->buffers.count);
  if (!offsets) {
    graph->out_of_memory = true;
    return;
  }
  program->offsets = offsets;
  for (int64_t b = 0; b < graph->buffers.count; b++) offsets[b] = GLIA_UNPLACED;

  glia_ranges_t free_ranges = {0};
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b < 0 || graph->buffers.items[b].flags || offsets[b] != GLIA_UNPLACED) continue;
      offsets[b] = place(program, &free_ranges, glia_padded_size(graph->buffers.items[b].bytes));
    }
    for (int k = 0; k < instruction->view_count && reuse; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b < 0 || offsets[b] == GLIA_UNPLACED || pass->usage[b].last_use != i) continue;
      pass->usage[b].last_use = -1;
      int64_t size = glia_padded_size(graph->buffers.items[b].bytes);
      if (!glia_ranges_give(&free_ranges, offsets[b], size)) graph->out_of_memory = true;
      if (free_ranges.count > MAX_FREE_RANGES) abandon_smallest(&free_ranges);
    }
  }
  glia_free(free_ranges.items);
}
