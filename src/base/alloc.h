// The heap for the core's own data. Everything goes through here, so that tests can make the n-th
// allocation fail. A failure returns NULL or false with the message already set.
#ifndef GLIA_BASE_ALLOC_H
#define GLIA_BASE_ALLOC_H

#include "base/status.h"
#include "base/util.h"

void *glia_alloc(size_t bytes);          // zeroed
void *glia_alloc_aligned(size_t bytes);  // on a cache line, not zeroed
void glia_free(void *memory);

// Makes the array at `*items` hold at least `needed` items. `items` is the address of a pointer.
bool glia_grow(void *items, int64_t *capacity, int64_t needed, size_t item_bytes);

// A growable array. Zero is empty; release it with glia_free(array.items).
#define GLIA_ARRAY(type)     \
  struct {                   \
    type *items;             \
    int64_t count, capacity; \
  }

// Makes room for `extra` more items; false if memory ran out.
#define GLIA_RESERVE(array, extra)                                               \
  ((array).count + (extra) <= (array).capacity ||                                \
   glia_grow((void *)&(array).items, &(array).capacity, (array).count + (extra), \
             sizeof *(array).items))

// Appends an item; false if memory ran out.
#define GLIA_PUSH(array, ...) \
  (GLIA_RESERVE(array, 1) && ((array).items[(array).count++] = (__VA_ARGS__), true))

// For tests: lets `successes` more allocations through and fails the next. Negative turns it off.
void glia_alloc_fail_after(int64_t successes);

// Whether the next allocation may go ahead. Whoever asks the system for memory asks this first.
bool glia_alloc_permitted(void);

#endif
