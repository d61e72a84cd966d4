#include "base/keys.h"

#include "base/alloc.h"
#include "base/hash.h"

typedef struct glia_key_slot {
  uint64_t key;
  int32_t number;
} slot_t;

static slot_t *slot_for(const glia_keys_t *keys, uint64_t key) {
  uint64_t mask = (uint64_t)keys->capacity - 1, at = key & mask;
  while (keys->slots[at].number && keys->slots[at].key != key) at = (at + 1) & mask;
  return &keys->slots[at];
}

int32_t glia_keys_find(const glia_keys_t *keys, uint64_t key) {
  return keys->capacity ? slot_for(keys, key)->number : 0;
}

bool glia_keys_add(glia_keys_t *keys, uint64_t key, int32_t number) {
  if (2 * keys->count >= keys->capacity) {
    glia_keys_t grown = {.count = keys->count, .capacity = glia_max(64, 2 * keys->capacity)};
    grown.slots = glia_alloc((size_t)grown.capacity * sizeof(slot_t));
    if (!grown.slots) return false;
    for (int64_t i = 0; i < keys->capacity; i++) {
      if (keys->slots[i].number) *slot_for(&grown, keys->slots[i].key) = keys->slots[i];
    }
    glia_free(keys->slots);
    *keys = grown;
  }
  *slot_for(keys, key) = (slot_t){key, number};
  keys->count++;
  return true;
}

uint64_t glia_hash_text(uint64_t hash, const char *text) {
  while (*text) hash = glia_hash_mix(hash, (unsigned char)*text++);
  return glia_hash_mix(hash, 0);
}
