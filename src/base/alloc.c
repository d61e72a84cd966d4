#include "base/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic int64_t countdown = -1;

void glia_alloc_fail_after(int64_t successes) {
  atomic_store(&countdown, successes);
}

bool glia_alloc_permitted(void) {
  return atomic_load_explicit(&countdown, memory_order_relaxed) < 0 ||
         atomic_fetch_sub(&countdown, 1) != 0;
}

static void *checked(void *memory, size_t bytes) {
  if (!memory) glia_set_message("the host is out of memory: could not allocate %zu bytes", bytes);
  return memory;
}

void *glia_alloc(size_t bytes) {
  return checked(glia_alloc_permitted() ? calloc(1, bytes ? bytes : 1) : NULL, bytes);
}

void *glia_alloc_aligned(size_t bytes) {
  size_t rounded = (size_t)glia_round_up(glia_max((int64_t)bytes, 1), GLIA_CACHE_LINE);
  return checked(glia_alloc_permitted() ? aligned_alloc(GLIA_CACHE_LINE, rounded) : NULL, bytes);
}

void glia_free(void *memory) {
  free(memory);
}

bool glia_grow(void *items, int64_t *capacity, int64_t needed, size_t item_bytes) {
  if (needed <= *capacity) return true;
  int64_t grown = glia_max(needed, glia_max(2 * *capacity, 8));
  size_t bytes = (size_t)grown * item_bytes;
  void *memory;
  memcpy((void *)&memory, items, sizeof memory);
  memory = checked(glia_alloc_permitted() ? realloc(memory, bytes) : NULL, bytes);
  if (!memory) return false;
  memcpy(items, (const void *)&memory, sizeof memory);
  *capacity = grown;
  return true;
}
