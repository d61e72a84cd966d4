#include "nki/pool.h"

#include <inttypes.h>

#include "base/alloc.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
#endif

enum { BYTES_BETWEEN_CHECKS = 128 << 20 };

// It takes the cache line before the memory.
typedef struct glia_nki_block {
  struct glia_nki_block *next, *next_spare;
  int size_class;
  size_t bytes;
} block_t;

// AddressSanitizer is told how much of a block is in use.
static void *mark_in_use(block_t *block, int64_t bytes) {
  char *memory = (char *)block + GLIA_CACHE_LINE;
  ASAN_POISON_MEMORY_REGION(memory, block->bytes);
  ASAN_UNPOISON_MEMORY_REGION(memory, (size_t)bytes);
  (void)bytes;
  return memory;
}

void *glia_nki_pool_take(glia_nki_pool_t *pool, int64_t bytes) {
  // Each doubling has four classes.
  uint64_t last = (uint64_t)glia_max(bytes, 256) - 1;
  int shift = 61 - __builtin_clzll(last);
  int size_class = 4 * shift + (int)(last >> shift & 3);
  block_t *block = pool->spare[size_class];
  if (block) {
    pool->spare[size_class] = block->next_spare;
    return mark_in_use(block, bytes);
  }
  int64_t rounded = (int64_t)((last >> shift) + 1) << shift;
  pool->unchecked_bytes += rounded;
  if (pool->headroom && pool->unchecked_bytes > BYTES_BETWEEN_CHECKS) {
    if (pool->headroom() < bytes + BYTES_BETWEEN_CHECKS) {
      glia_set_message("the host is out of memory: could not allocate %" PRId64 " bytes", bytes);
      return NULL;
    }
    pool->unchecked_bytes = 0;
  }
  block = glia_alloc_aligned((size_t)rounded + GLIA_CACHE_LINE);
  if (!block) return NULL;
  *block = (block_t){.next = pool->all, .size_class = size_class, .bytes = (size_t)rounded};
  pool->all = block;
  return mark_in_use(block, bytes);
}

void glia_nki_pool_give(glia_nki_pool_t *pool, void *memory) {
  if (!memory) return;
  block_t *block = (block_t *)(void *)((char *)memory - GLIA_CACHE_LINE);
  (void)mark_in_use(block, 0);
  block->next_spare = pool->spare[block->size_class];
  pool->spare[block->size_class] = block;
}

void glia_nki_pool_release(glia_nki_pool_t *pool) {
  while (pool->all) {
    block_t *block = pool->all;
    pool->all = block->next;
    glia_free(block);
  }
  *pool = (glia_nki_pool_t){0};
}
