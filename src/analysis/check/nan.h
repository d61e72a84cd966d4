// Finds the operator that made a NaN.
//
// Programs run fused, as they always do, and only their outputs are searched. A NaN there is traced
// by a replay (replay.h), which needs the inputs as they were. Small ones are copied before the
// run; and the queue is cut before it would overwrite large ones that it has read, which is where a
// training step's optimizer begins.
#ifndef GLIA_ANALYSIS_CHECK_NAN_H
#define GLIA_ANALYSIS_CHECK_NAN_H

#include "runtime/context.h"

// Whether what is waiting should run before the addition joins it.
bool glia_nan_needs_cut(const glia_context_t *context, const glia_addition_t *addition);

// Before the addition joins it.
void glia_nan_note_addition(const glia_context_t *context, const glia_addition_t *addition);

// When a run begins, and when it ends.
void glia_nan_copy_inputs(glia_context_t *context);
void glia_nan_inspect_run(glia_context_t *context);

// After a call that may have run at once, outside the queue.
void glia_nan_inspect_call(const glia_context_t *context, const glia_traced_call_t *call);

#endif
