// The handles of the public API. An id holds a slot and that slot's generation, so one that was
// freed, or never given out, finds nothing. The caller holds the lock.
#ifndef GLIA_API_HANDLES_H
#define GLIA_API_HANDLES_H

#include "base/alloc.h"

typedef struct glia_handle_slot {
  void *object;  // NULL if the slot is free
  uint32_t generation;
  uint32_t next_free;  // its index plus one, or 0
} glia_handle_slot_t;

// Zero is empty.
typedef struct glia_handles {
  GLIA_ARRAY(glia_handle_slot_t) slots;
  uint32_t first_free;
} glia_handles_t;

// Gives `object` an id, or gives 0 for lack of memory.
uint64_t glia_handles_add(glia_handles_t *table, void *object);

// The object, or NULL.
void *glia_handles_find(const glia_handles_t *table, uint64_t id);

// The id must be in use.
void glia_handles_remove(glia_handles_t *table, uint64_t id);

#endif
