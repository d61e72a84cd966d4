// The footprint: how many bytes of temporaries are in memory at each instruction.
//
// A pass that moves work keeps some buffers for longer, and a loop repeats that for every turn:
// copying a row of each batch's logits only where the rows are joined would keep all the logits. So
// a pass first tries its change on the footprint, and makes it only if the peak stays within a
// sixteenth, and 256 KiB, of that of the instructions as the script gave them.
#ifndef GLIA_COMPILER_FOOTPRINT_H
#define GLIA_COMPILER_FOOTPRINT_H

#include "graph/table.h"

typedef struct glia_pass glia_pass_t;

// A buffer takes `bytes` from instruction `first` to `last`. Inputs and outputs take none.
typedef struct glia_lifetime {
  int32_t first, last;
  int64_t bytes;
} glia_lifetime_t;

typedef struct glia_footprint {
  int64_t limit;               // for the peak; 0 before the first pass
  glia_lifetime_t *lifetimes;  // per buffer that the pass found
  // A binary tree over the instructions, whose root is node 1 and whose leaves start at `leaves`.
  struct glia_stretch {
    int64_t growth, peak;  // both counted from the stretch's start
  } *tree;
  int64_t leaves;
  // What the change on trial has replaced.
  int replaced_count;
  struct glia_replaced {
    int32_t buffer;
    glia_lifetime_t lifetime;
  } replaced[3 * GLIA_MAX_MAP_VIEWS];
} glia_footprint_t;

// Takes stock from the pass's usage. False for lack of memory.
bool glia_footprint_begin(glia_pass_t *pass);

// These three add to the change on trial. A negative buffer is ignored.
void glia_footprint_keep(glia_pass_t *pass, int32_t buffer, int64_t position);
void glia_footprint_resize(glia_pass_t *pass, int32_t buffer, int64_t bytes);
void glia_footprint_keep_inputs(glia_pass_t *pass, const glia_instruction_t *instruction,
                                int64_t position);

// Ends the trial. If the change fits it stands, and the pass must make it; otherwise it is undone.
bool glia_footprint_fits(glia_pass_t *pass);

// A whole trial: `merged`, at the position of either, replaces the instruction at `earlier` and the
// one that the pass has come to, at `later`. Those may be the same.
bool glia_footprint_fits_merged(glia_pass_t *pass, int64_t earlier, int64_t later,
                                const glia_instruction_t *merged, int64_t position);

#endif
