// Counts by name, such as how often each operator was delegated. Zero is empty.
#ifndef GLIA_TRACE_TALLY_H
#define GLIA_TRACE_TALLY_H

#include "base/alloc.h"
#include "base/arena.h"
#include "base/keys.h"

typedef struct glia_tally {
  GLIA_ARRAY(struct glia_tally_row *) rows;
  glia_keys_t numbers;  // by a name's hash: its index in `rows`, plus 1
  glia_arena_t arena;   // holds the rows, so that they never move
} glia_tally_t;

// Adds one to a name's count. Returns that count's address, which lasts until the tally is released
// and may be read without the lock (glia_tally_peek). NULL for lack of memory.
const int64_t *glia_tally_add(glia_tally_t *tally, const char *name);

void glia_tally_clear(glia_tally_t *tally);

// The counts that are not zero, as a JSON object for glia_free.
glia_status_t glia_tally_json(const glia_tally_t *tally, char **out_json);

void glia_tally_release(glia_tally_t *tally);

#endif
