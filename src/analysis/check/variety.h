// Counts what Trainium would compile, and follows how the calls of each place differ.
//
// One line may well see many shapes, as in a loop over layers. What costs is a line that sees new
// ones as the program goes round. So time is cut into *occasions*: one ends with an optimizer's
// step, and wherever fresh data arrives or a value is read. The caller holds the runtime's lock.
#ifndef GLIA_ANALYSIS_CHECK_VARIETY_H
#define GLIA_ANALYSIS_CHECK_VARIETY_H

#include "analysis/check/journal.h"

// An operator that has returned. Eager code `compiles` it for each new set of shapes.
void glia_variety_note_call(const glia_seen_call_t *call, bool compiles);

// A run of a whole graph, or of a kernel. `name` is the same for its different versions, and
// `detail` says how this one came about.
void glia_variety_note_graph(glia_site_t site, const char *name, uint64_t identity,
                             const char *detail);

// How many different shapes or graphs the place has met.
int64_t glia_variety_kinds(const glia_variety_t *variety);

// Whether the place keeps meeting new shapes or graphs, rather than a few again and again.
bool glia_variety_is_endless(const glia_variety_t *variety);

// Whether its only oddity is a batch that is now and then smaller.
bool glia_variety_has_short_batch(const glia_variety_t *variety);

enum { GLIA_MAX_BUCKETS = 4 };

// A few sizes to pad to, ascending, that cover [least, most]. Returns how many.
int glia_variety_buckets(const glia_variety_t *variety, int64_t out_sizes[GLIA_MAX_BUCKETS]);

#endif
