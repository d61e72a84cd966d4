// Prefetching for a large MAP. A tile reads each view in one burst and then computes for a while,
// and a transposed tile reads many short runs. The CPU's own prefetcher follows neither. So the
// cache lines of the next tile are listed once, and fetched a few at a time between the passes of
// the current one.
#ifndef GLIA_EXECUTOR_LOOKAHEAD_H
#define GLIA_EXECUTOR_LOOKAHEAD_H

#include "executor/tiles.h"

typedef struct glia_tile_line {
  uintptr_t offset;  // in bytes, from the tile's first element
  int view;
} glia_tile_line_t;

// Sets `lines` and `streams` of the tiles, and returns the number of lines; -1 for lack of memory.
int64_t glia_lookahead_plan(glia_arena_t *arena, glia_tiles_t *tiles,
                            const glia_instruction_t *map);

// Says where the tile after the next to run starts.
static inline void glia_lookahead_aim(glia_tile_state_t *state, const glia_tiles_t *tiles,
                                      const int64_t *position) {
  for (uint32_t left = tiles->streams; left; left &= left - 1) {
    int k = __builtin_ctz(left);
    state->ahead[k] =
        (uintptr_t)state->data[k] +
        (uintptr_t)(glia_tiles_offset(tiles, k, position) * tiles->views[k].element_bytes);
  }
}

// A line may lie past the end of its view, which does a prefetch no harm.
static inline void glia_lookahead_fetch(const glia_tile_state_t *state,
                                        const glia_tile_line_t *lines, int begin, int end) {
#pragma GCC unroll 4
  for (int i = begin; i < end; i++) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)(state->ahead[lines[i].view] + lines[i].offset), 0, 2);
  }
}

#endif
