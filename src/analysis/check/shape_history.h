// Counts what Trainium would compile, and follows how the calls of each place differ.
//
// One line may well see many shapes, as in a loop over layers, and those are compiled once. What
// costs is a line that still meets new shapes as the training loop repeats. So time is cut into
// *iterations*: one ends with each step, and wherever new data is uploaded or a value is read,
// which also serves loops that have no optimizer.
#ifndef GLIA_ANALYSIS_CHECK_SHAPE_HISTORY_H
#define GLIA_ANALYSIS_CHECK_SHAPE_HISTORY_H

#include "analysis/check/journal.h"

// An operator that has returned. Eager code `compiles` it for each new set of shapes.
void glia_history_note_call(const glia_traced_call_t *call, bool compiles);

// A run of a whole graph, or of a kernel. `name` is the same for its different versions, and
// `detail` says how this one came about.
void glia_history_note_graph(glia_site_t site, const char *name, uint64_t identity,
                             const char *detail);

// A run of a graph that has no line, which is only counted.
void glia_history_count_graph(uint64_t identity);

// How many different shapes or graphs the place has met.
int64_t glia_history_count(const glia_shape_history_t *shapes);

// Whether the place keeps meeting new shapes or graphs, rather than a few again and again.
bool glia_history_is_endless(const glia_shape_history_t *shapes);

// Whether the only thing that varies is a batch that is now and then smaller.
bool glia_history_has_short_batch(const glia_shape_history_t *shapes);

enum { GLIA_MAX_BUCKETS = 4 };

// A few sizes to pad to, ascending, that cover [least, most]. Returns how many.
int glia_history_buckets(const glia_shape_history_t *shapes, int64_t out_sizes[GLIA_MAX_BUCKETS]);

#endif
