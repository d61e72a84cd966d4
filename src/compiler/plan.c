// The memory plan. Walking the instructions, a temporary takes the best-fitting free range of one
// shared block at its first use, and gives it back after its last.
//
// Outputs have their memory from the start of a run, although a script makes its gradients only as
// it frees its activations. So before the block grows, a temporary borrows from an output that is
// not written until later.
//
// A walk leaves gaps that nothing fits where tensors grow from turn to turn, as in generation. The
// block is then laid out again, with its largest temporaries placed first.
#include <stdlib.h>

#include "base/ranges.h"
#include "compiler/pass.h"

// Past this many free ranges the smallest is abandoned, and only so many lenders are tried, which
// keeps the time linear.
enum { MAX_FREE_RANGES = 256, LENDERS_TRIED = 256 };
enum { SMALLEST_LOAN = 64 << 10 };

// Placing by size takes quadratic time. It is done for so many temporaries, if gaps add this much.
enum { MAX_PLACED_BY_SIZE = 2048, GAPS_DIVISOR = 16, GAPS_BYTES = 256 << 10 };

typedef struct planner {
  glia_pass_t *pass;
  glia_location_t *locations;
  bool *held;           // per buffer: the walk has placed it, and not yet released it
  glia_ranges_t block;  // its free ranges
  int64_t block_bytes, used_bytes, peak_bytes;
  glia_ranges_t *room;  // per buffer: the free ranges of a lender
  int32_t *lenders;     // in the order of their first use
  int32_t lender_count;
  int32_t *next_lender;  // per instruction: the first of `lenders` that is unused until after it
} planner_t;

static void give(planner_t *planner, glia_ranges_t *ranges, int64_t start, int64_t size) {
  if (!glia_ranges_give(ranges, start, size)) planner->pass->graph->out_of_memory = true;
  if (ranges->count <= MAX_FREE_RANGES) return;
  int64_t smallest = INT64_MAX;
  for (int64_t i = 0; i < ranges->count; i++) smallest = glia_min(smallest, ranges->items[i].size);
  glia_ranges_take(ranges, smallest);
}

static void find_lenders(planner_t *planner) {
  const glia_graph_t *graph = planner->pass->graph;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->output_count; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b < 0 || graph->buffers.items[b].flags != GLIA_BUFFER_OUTPUT ||
          graph->buffers.items[b].bytes < SMALLEST_LOAN || planner->pass->usage[b].first_use != i ||
          planner->room[b].count > 0) {
        continue;
      }
      give(planner, &planner->room[b], 0, graph->buffers.items[b].bytes);
      planner->lenders[planner->lender_count++] = b;
    }
    planner->next_lender[i] = planner->lender_count;
  }
}

// Without padding, so that it fits an output of its own size.
static int64_t loan_size(int64_t bytes) {
  return glia_round_up(bytes, GLIA_CACHE_LINE);
}

// The lender that is needed soonest is tried first, which leaves the others for longer lives.
static bool borrow(planner_t *planner, int32_t buffer) {
  const glia_pass_t *pass = planner->pass;
  int64_t bytes = pass->graph->buffers.items[buffer].bytes;
  int64_t first = planner->next_lender[pass->usage[buffer].last_use];
  int64_t end = bytes < SMALLEST_LOAN ? 0 : glia_min(planner->lender_count, first + LENDERS_TRIED);
  for (int64_t i = first; i < end; i++) {
    int64_t start = glia_ranges_take(&planner->room[planner->lenders[i]], loan_size(bytes));
    if (start < 0) continue;
    planner->locations[buffer] = (glia_location_t){start, planner->lenders[i]};
    return true;
  }
  return false;
}

static void place(planner_t *planner, int32_t buffer) {
  glia_ranges_t *block = &planner->block;
  int64_t size = glia_padded_size(planner->pass->graph->buffers.items[buffer].bytes);
  int64_t start = glia_ranges_take(block, size);
  if (start < 0) {
    if (borrow(planner, buffer)) return;
    start = planner->block_bytes;
    const glia_free_range_t *last = block->count > 0 ? &block->items[block->count - 1] : NULL;
    if (last && last->start + last->size == start) start = block->items[--block->count].start;
    planner->block_bytes = start + size;
  }
  planner->locations[buffer].offset = start;
  planner->used_bytes += size;
  planner->peak_bytes = glia_max(planner->peak_bytes, planner->used_bytes);
}

static void release(planner_t *planner, int32_t buffer) {
  glia_location_t at = planner->locations[buffer];
  int64_t bytes = planner->pass->graph->buffers.items[buffer].bytes;
  if (at.lender == GLIA_NO_LENDER) {
    give(planner, &planner->block, at.offset, glia_padded_size(bytes));
    planner->used_bytes -= glia_padded_size(bytes);
  } else {
    give(planner, &planner->room[at.lender], at.offset, loan_size(bytes));
  }
}

// Places the temporaries that have no place yet, above those that do.
static void walk(planner_t *planner, bool reuse) {
  const glia_pass_t *pass = planner->pass;
  const glia_graph_t *graph = pass->graph;
  for (int64_t i = 0; i < graph->instructions.count && !graph->out_of_memory; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b < 0 || graph->buffers.items[b].flags || planner->locations[b].offset != GLIA_UNPLACED) {
        continue;
      }
      place(planner, b);
      planner->held[b] = true;
    }
    for (int k = 0; k < instruction->view_count && reuse; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b < 0 || !planner->held[b] || pass->usage[b].last_use != i) continue;
      planner->held[b] = false;
      release(planner, b);
    }
  }
  glia_free(planner->block.items);
  planner->block = (glia_ranges_t){0};
}

typedef struct tenant {
  int32_t buffer, first_use, last_use;
  int64_t offset, size;
} tenant_t;

static int by_falling_size(const void *a, const void *b) {
  const tenant_t *x = a, *y = b;
  return x->size != y->size ? (x->size < y->size) - (x->size > y->size) : x->buffer - y->buffer;
}

// Gives each the lowest offset that is free for all its life, and leaves them in order of offset.
static void place_by_size(planner_t *planner, tenant_t *tenants, int64_t count) {
  for (int64_t placed = 0; placed < count; placed++) {
    tenant_t next = tenants[placed];
    for (const tenant_t *other = tenants;
         other < tenants + placed && other->offset < next.offset + next.size; other++) {
      if (other->first_use > next.last_use || other->last_use < next.first_use) continue;
      next.offset = glia_max(next.offset, other->offset + other->size);
    }
    int64_t at = placed;
    for (; at > 0 && tenants[at - 1].offset > next.offset; at--) tenants[at] = tenants[at - 1];
    tenants[at] = next;
    planner->locations[next.buffer].offset = next.offset;
    planner->block_bytes = glia_max(planner->block_bytes, next.offset + next.size);
  }
}

// Keeps the loans, and the first layout too unless the second is smaller.
static void lay_out_again(planner_t *planner) {
  glia_pass_t *pass = planner->pass;
  int64_t buffers = pass->graph->buffers.count, count = 0;
  planner_t again = {.pass = pass,
                     .locations = glia_pass_alloc(pass, buffers, sizeof(glia_location_t)),
                     .held = planner->held,
                     .next_lender = planner->next_lender};
  tenant_t *tenants = glia_pass_alloc(pass, buffers, sizeof *tenants);
  if (pass->graph->out_of_memory) return;
  for (int32_t b = 0; b < buffers; b++) {
    glia_location_t at = again.locations[b] = planner->locations[b];
    if (at.offset == GLIA_UNPLACED || at.lender != GLIA_NO_LENDER) continue;
    again.locations[b].offset = GLIA_UNPLACED;
    tenants[count++] = (tenant_t){b, pass->usage[b].first_use, pass->usage[b].last_use,
                                  .size = glia_padded_size(pass->graph->buffers.items[b].bytes)};
  }
  qsort(tenants, (size_t)count, sizeof *tenants, by_falling_size);
  place_by_size(&again, tenants, glia_min(count, MAX_PLACED_BY_SIZE));
  walk(&again, true);
  if (again.block_bytes >= planner->block_bytes) return;
  memcpy(planner->locations, again.locations, (size_t)buffers * sizeof *again.locations);
  planner->block_bytes = again.block_bytes;
}

void glia_pass_plan(glia_pass_t *pass, bool reuse) {
  glia_graph_t *graph = pass->graph;
  int64_t count = graph->buffers.count;
  planner_t planner = {
      .pass = pass,
      .locations = GLIA_ARENA_NEW(&pass->program->graph.arena, glia_location_t, count),
      .held = glia_pass_alloc(pass, count, sizeof(bool)),
      .room = glia_pass_alloc(pass, count, sizeof(glia_ranges_t)),
      .lenders = glia_pass_alloc(pass, count, sizeof(int32_t)),
      .next_lender = glia_pass_alloc(pass, graph->instructions.count, sizeof(int32_t))};
  graph->out_of_memory |= !planner.locations;
  if (graph->out_of_memory) return;
  for (int64_t b = 0; b < count; b++) {
    planner.locations[b] = (glia_location_t){GLIA_UNPLACED, GLIA_NO_LENDER};
  }
  if (reuse) find_lenders(&planner);
  walk(&planner, reuse);
  for (int i = 0; i < planner.lender_count; i++) glia_free(planner.room[planner.lenders[i]].items);
  if (planner.block_bytes - planner.peak_bytes > planner.peak_bytes / GAPS_DIVISOR + GAPS_BYTES) {
    lay_out_again(&planner);
  }
  pass->program->locations = planner.locations;
  pass->program->temporary_bytes = planner.block_bytes;
}
