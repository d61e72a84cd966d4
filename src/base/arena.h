// Memory that is handed out piece by piece and freed in one call. Zero is an empty arena.
#ifndef GLIA_BASE_ARENA_H
#define GLIA_BASE_ARENA_H

#include <stddef.h>

typedef struct glia_arena {
  struct glia_arena_block *block;  // the newest and largest
  size_t used;                     // of that block
} glia_arena_t;

// Both return memory aligned to 16 bytes, or NULL with the message set.
void *glia_arena_alloc(glia_arena_t *arena, size_t bytes);  // zeroed
void *glia_arena_copy(glia_arena_t *arena, const void *source, size_t bytes);

#define GLIA_ARENA_NEW(arena, type, count) \
  ((type *)glia_arena_alloc(arena, (size_t)(count) * sizeof(type)))

// The memory that the arena holds.
size_t glia_arena_bytes(const glia_arena_t *arena);

// Forgets every piece, and keeps one block for the next round.
void glia_arena_reset(glia_arena_t *arena);
void glia_arena_release(glia_arena_t *arena);

#endif
