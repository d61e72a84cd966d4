#include "base/arena.h"

#include <string.h>

#include "base/alloc.h"

enum { FIRST_BLOCK_BYTES = 4096, LARGEST_BLOCK_BYTES = 1 << 20, ALIGNMENT = 16 };

typedef struct glia_arena_block {
  struct glia_arena_block *older;
  size_t capacity;
  _Alignas(ALIGNMENT) char bytes[];
} block_t;

static void *take(glia_arena_t *arena, size_t bytes) {
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  block_t *block = arena->block;
  if (!block || bytes > block->capacity - arena->used) {
    size_t capacity = block ? 2 * block->capacity : FIRST_BLOCK_BYTES;
    if (capacity > LARGEST_BLOCK_BYTES) capacity = LARGEST_BLOCK_BYTES;
    if (capacity < bytes) capacity = bytes;
    block = glia_alloc_aligned(sizeof *block + capacity);
    if (!block) return NULL;
    block->older = arena->block;
    block->capacity = capacity;
    *arena = (glia_arena_t){.block = block};
  }
  arena->used += bytes;
  return block->bytes + arena->used - bytes;
}

void *glia_arena_alloc(glia_arena_t *arena, size_t bytes) {
  void *piece = take(arena, bytes);
  return piece ? memset(piece, 0, bytes) : NULL;
}

void *glia_arena_copy(glia_arena_t *arena, const void *source, size_t bytes) {
  void *piece = take(arena, bytes);
  return piece && bytes ? memcpy(piece, source, bytes) : piece;
}

size_t glia_arena_bytes(const glia_arena_t *arena) {
  size_t bytes = 0;
  for (const block_t *block = arena->block; block; block = block->older) bytes += block->capacity;
  return bytes;
}

static void free_blocks(block_t *block) {
  while (block) {
    block_t *older = block->older;
    glia_free(block);
    block = older;
  }
}

void glia_arena_reset(glia_arena_t *arena) {
  if (!arena->block) return;
  free_blocks(arena->block->older);
  arena->block->older = NULL;
  arena->used = 0;
}

void glia_arena_release(glia_arena_t *arena) {
  free_blocks(arena->block);
  *arena = (glia_arena_t){0};
}
