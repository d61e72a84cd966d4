// A table from 64-bit hashes to positive numbers. Zero is empty.
#ifndef GLIA_BASE_KEYS_H
#define GLIA_BASE_KEYS_H

#include "base/util.h"

typedef struct glia_keys {
  struct glia_key_slot *slots;
  int64_t count, capacity;
} glia_keys_t;

// The key's number, or 0.
int32_t glia_keys_find(const glia_keys_t *keys, uint64_t key);

// Adds a key that is not there. False for lack of memory.
bool glia_keys_add(glia_keys_t *keys, uint64_t key, int32_t number);

uint64_t glia_hash_text(uint64_t hash, const char *text);

#endif
