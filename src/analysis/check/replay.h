// Finds where a NaN came from. A fused program cannot say, so the recording that has just run is
// run again as it was recorded, one instruction at a time, on memory of its own.
#ifndef GLIA_ANALYSIS_CHECK_REPLAY_H
#define GLIA_ANALYSIS_CHECK_REPLAY_H

#include "executor/executor.h"
#include "executor/recording.h"

enum {
  GLIA_FROM_OUTSIDE = -1,  // it was there before, or is a constant
  GLIA_FROM_LOST = -2,     // it is in an input that was overwritten, and of which there is no copy
};

// Instructions, by their number in the recording, or one of the above.
typedef struct glia_nan_origin {
  int64_t nan;       // the first that made a NaN which reached an output
  int64_t infinity;  // the one that made an infinity among its inputs
  bool has_infinity;
  int64_t writer;  // the last that wrote a NaN to that output
} glia_nan_origin_t;

// `before[b]` is what buffer b held before the run, if the run overwrote it; it is used up. The
// recording has been ended.
glia_status_t glia_replay_find_nan(glia_executor_t *executor, const glia_recording_t *recording,
                                   char *const *before, glia_nan_origin_t *out_origin);

#endif
