// What a failure does to the rest of a run. A write that depends on it is skipped, so that a bad
// batch cannot spoil the weights; everything else still happens. The failure is posted to each
// thread whose work it stops.
#ifndef GLIA_EXECUTOR_DAMAGE_H
#define GLIA_EXECUTOR_DAMAGE_H

#include "executor/run.h"

typedef enum glia_damage {
  GLIA_INTACT,
  GLIA_STALE,       // a write was skipped; it keeps its earlier contents, which serve later runs
  GLIA_UNCOMPUTED,  // it never got contents; reading it raises the failure, now and later
} glia_damage_t;

// Starts to track damage, if the run does not yet.
void glia_damage_track(glia_run_t *run);

// Notes the state in which a buffer starts the run. An intact one has a cause if it missed an
// update in an earlier run.
void glia_damage_mark(glia_run_t *run, int64_t b, glia_damage_t damage, glia_failure_t *cause);

// Notes that the next task failed, with this thread's message, and wrote nothing.
void glia_damage_fail(glia_run_t *run, glia_status_t status);

// Decides about the run's next task. False if it must be skipped whole; otherwise `*out_skipped` is
// the set of outputs that its body must leave alone.
bool glia_damage_admit(glia_run_t *run, uint32_t *out_skipped);

#endif
