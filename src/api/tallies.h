// The private API for what the process counts for each operator. All of it works in a forked child.
#ifndef GLIA_API_TALLIES_H
#define GLIA_API_TALLIES_H

#ifdef __cplusplus
extern "C" {
#endif

#include <stdbool.h>

#include "glia/glia.h"
#include "trace/counters.h"

// For lack of memory, a call may go uncounted.
GLIA_API void glia_tallies_add(glia_tally_kind_t kind, const char *name);

// Notes an eager call under GLIA_TALLY_ON_DEVICE or GLIA_TALLY_ON_HOST. Trainium runs some
// operators on its host only if their first tensor is int64. Returns the count, or NULL: for as
// long as glia_tally_peek finds it above zero, another such call need not be noted.
GLIA_API const int64_t *glia_tallies_note_call(const char *name, bool is_int64);

// Takes no lock. NULL counts as zero.
static inline int64_t glia_tally_peek(const int64_t *count) {
  return count ? __atomic_load_n(count, __ATOMIC_RELAXED) : 0;
}

// An object from names to counts, for glia_text_free.
GLIA_API glia_status_t glia_tallies_read(glia_tally_kind_t kind, char **out_json);

GLIA_API void glia_tallies_clear(glia_tally_kind_t kind);

#ifdef __cplusplus
}
#endif

#endif
