#include "api/handles.h"

uint64_t glia_handles_add(glia_handles_t *table, void *object) {
  if (!table->first_free) {
    if (!GLIA_PUSH(table->slots, (glia_handle_slot_t){.generation = 1})) return 0;
    table->first_free = (uint32_t)table->slots.count;
  }
  uint32_t index = table->first_free - 1;
  glia_handle_slot_t *slot = &table->slots.items[index];
  table->first_free = slot->next_free;
  slot->object = object;
  return (uint64_t)slot->generation << 32 | index;
}

void *glia_handles_find(const glia_handles_t *table, uint64_t id) {
  if ((uint32_t)id >= table->slots.count) return NULL;
  const glia_handle_slot_t *slot = &table->slots.items[(uint32_t)id];
  return slot->generation == id >> 32 ? slot->object : NULL;
}

void glia_handles_remove(glia_handles_t *table, uint64_t id) {
  glia_handle_slot_t *slot = &table->slots.items[(uint32_t)id];
  slot->object = NULL;
  if (++slot->generation == 0) return;  // it has had every generation, and stays free
  slot->next_free = table->first_free;
  table->first_free = (uint32_t)id + 1;
}
