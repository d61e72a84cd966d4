// What a failure does to the rest of a run. A write that depends on it is skipped, so that a bad
// batch cannot spoil the weights; everything else still happens.
#ifndef GLIA_RUNTIME_DAMAGE_H
#define GLIA_RUNTIME_DAMAGE_H

#include "runtime/run.h"

typedef enum glia_damage {
  GLIA_INTACT,
  GLIA_STALE,       // a write was skipped; it keeps its earlier contents, which serve later runs
  GLIA_UNCOMPUTED,  // it never got contents; reading it raises the failure, now and later
} glia_damage_t;

// Starts to track damage, if the run does not yet.
void glia_damage_track(glia_run_t *run);

// Notes a failure, with this thread's message.
void glia_damage_fail(glia_run_t *run, glia_status_t status);

// Decides about the run's next step. False if it must be skipped whole; otherwise `*out_skipped` is
// the set of outputs that its body must leave alone.
bool glia_damage_admit(glia_run_t *run, uint32_t *out_skipped);

// Notes that the next step's outputs were not written.
void glia_damage_skip(glia_run_t *run);

#endif
