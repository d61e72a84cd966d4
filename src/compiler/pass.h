// What the passes share. Each rewrites the graph in place, in time n log n at most.
//
// Passes reason about whole buffers: two instructions that touch one buffer stay in order unless
// both only read it. A pass that runs out of memory sets the graph's flag and may stop anywhere.
//
// No pass may let the error bound of a result grow, and one that keeps a buffer for longer asks the
// footprint first.
#ifndef GLIA_COMPILER_PASS_H
#define GLIA_COMPILER_PASS_H

#include "compiler/footprint.h"
#include "compiler/program.h"
#include "graph/table.h"

// How one buffer is used. Positions are indices of instructions, or -1.
typedef struct glia_usage {
  // In the whole graph, counted by operand. glia_pass_count keeps these two up to date.
  int32_t reads, writes;
  // In the whole graph as the pass found it.
  int32_t first_use, last_use;
  // Among the instructions that the pass has gone by (glia_pass_visit).
  int32_t latest_write, latest_use;
} glia_usage_t;

struct glia_pass {
  glia_graph_t *graph;
  glia_program_t *program;
  int *origins;         // during the passes an instruction's origin is an index into these
  glia_usage_t *usage;  // per buffer; made anew for each pass
  glia_arena_t arena;   // emptied after each pass
  // Whether an instruction can fail on its data. What depends on it is then skipped, which shows
  // the earlier writes to an output: those must not be dropped as overwritten.
  bool can_fail;
  glia_footprint_t footprint;
};

#define GLIA_REMOVED GLIA_OP_COUNT  // the opcode of an instruction that a pass took out

static inline glia_instruction_t *glia_pass_instruction(const glia_pass_t *pass, int64_t position) {
  return &pass->graph->instructions.items[position];
}

static inline bool glia_pass_is_output(const glia_pass_t *pass, int32_t buffer) {
  return pass->graph->buffers.items[buffer].flags & GLIA_BUFFER_OUTPUT;
}

// Whether the buffer is a temporary that one instruction writes.
static inline bool glia_pass_is_value(const glia_pass_t *pass, int32_t buffer) {
  return buffer >= 0 && pass->graph->buffers.items[buffer].flags == 0 &&
         pass->usage[buffer].writes == 1;
}

// Zeroed memory until the pass ends; NULL if there is none, with the graph's flag set.
void *glia_pass_alloc(glia_pass_t *pass, int64_t count, size_t item_bytes);

// Adds an instruction's operands to the counts of reads and writes, or with -1 takes them off.
void glia_pass_count(glia_pass_t *pass, const glia_instruction_t *instruction, int sign);

// Notes that the pass has gone by the instruction now at `position`.
void glia_pass_visit(glia_pass_t *pass, int64_t position);

// Both keep the counts.
void glia_pass_replace(glia_pass_t *pass, int64_t position, const glia_instruction_t *instruction);
void glia_pass_remove(glia_pass_t *pass, int64_t position);

// The position of the latest instruction to write the view's buffer, if it has this opcode; or -1.
int64_t glia_pass_writer(const glia_pass_t *pass, const glia_view_t *view, glia_opcode_t opcode);

// For a pass that does not visit: the position of the latest instruction before `position` to write
// the buffer, or -1. It looks only so far, which keeps the time linear.
enum { GLIA_SEARCH_DISTANCE = 1024 };
int64_t glia_pass_find_writer(const glia_pass_t *pass, int32_t buffer, int64_t position);

// Whether nothing has written the instruction's inputs after `position`.
bool glia_pass_inputs_unchanged(const glia_pass_t *pass, const glia_instruction_t *instruction,
                                int64_t position);

// Whether, besides, nothing has touched its outputs: it may then run at `position` or now alike.
bool glia_pass_can_move(const glia_pass_t *pass, const glia_instruction_t *instruction,
                        int64_t position);

// Makes the program valid only while `scalar` equals `other`, or if that is -1 keeps its value.
void glia_pass_guard(glia_pass_t *pass, int32_t scalar, int32_t other);

// Replaces a MATMUL with its epilogue, as a MAP. Something else must have computed the product.
void glia_pass_detach_epilogue(glia_pass_t *pass, int64_t position);

void glia_pass_simplify(glia_pass_t *pass);
void glia_pass_drop_dead(glia_pass_t *pass);
void glia_pass_share(glia_pass_t *pass);
void glia_pass_match_loss(glia_pass_t *pass);
void glia_pass_match_scatter(glia_pass_t *pass);
void glia_pass_widen(glia_pass_t *pass);
void glia_pass_fold_casts(glia_pass_t *pass);
void glia_pass_match_head(glia_pass_t *pass);
void glia_pass_fuse(glia_pass_t *pass);
void glia_pass_split(glia_pass_t *pass);
void glia_pass_recompute(glia_pass_t *pass);
void glia_pass_match_gelu(glia_pass_t *pass);
void glia_pass_match_adamw(glia_pass_t *pass);
void glia_pass_fuse_epilogues(glia_pass_t *pass);
void glia_pass_overwrite(glia_pass_t *pass);

// Places the temporaries; without `reuse`, each in memory of its own.
void glia_pass_plan(glia_pass_t *pass, bool reuse);

#endif
