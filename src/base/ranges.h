// A set of free ranges, of addresses or offsets, to allocate from. Zero is empty.
#ifndef GLIA_BASE_RANGES_H
#define GLIA_BASE_RANGES_H

#include "base/alloc.h"

typedef struct glia_free_range {
  int64_t start, size;
} glia_free_range_t;

// In rising order; neighbours are merged.
typedef GLIA_ARRAY(glia_free_range_t) glia_ranges_t;

// Takes `size` from the start of the smallest range that has it. Returns its start, or -1.
int64_t glia_ranges_take(glia_ranges_t *ranges, int64_t size);

// False, with nothing changed, if there is no memory to note it.
bool glia_ranges_give(glia_ranges_t *ranges, int64_t start, int64_t size);

// The size to take for an array of `bytes`: whole cache lines, and a few more for a large one, so
// that arrays whose sizes are powers of two do not all compete for the same sets of the caches.
static inline int64_t glia_padded_size(int64_t bytes) {
  return glia_round_up(glia_max(bytes, 1), GLIA_CACHE_LINE) +
         (bytes >= 16384 ? 5 * GLIA_CACHE_LINE : 0);
}

#endif
