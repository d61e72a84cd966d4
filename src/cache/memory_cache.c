#include "cache/memory_cache.h"

#include "base/hash.h"

// A few programs stay whatever their size, since one training step may be several.
enum { MAX_BYTES = 32 << 20, ALWAYS_KEPT = 16 };

static bool serves(const glia_cached_program_t *entry, const glia_source_t *source) {
  return entry->key_count == source->word_count &&
         memcmp(entry->key, source->words, (size_t)entry->key_count * sizeof *entry->key) == 0 &&
         glia_program_accepts(entry->program, source->scalars);
}

static void move_to_front(glia_memory_cache_t *cache, int at) {
  glia_cached_program_t entry = cache->entries[at];
  memmove(&cache->entries[1], &cache->entries[0], (size_t)at * sizeof entry);
  cache->entries[0] = entry;
}

glia_program_t *glia_memory_cache_find(glia_memory_cache_t *cache, const glia_source_t *source) {
  uint64_t hash = glia_hash_words(source->words, source->word_count);
  for (int at = 0; at < cache->count; at++) {
    if (cache->entries[at].hash != hash || !serves(&cache->entries[at], source)) continue;
    move_to_front(cache, at);
    return cache->entries[0].program;
  }
  return NULL;
}

static void evict_oldest(glia_memory_cache_t *cache) {
  const glia_cached_program_t *entry = &cache->entries[--cache->count];
  cache->bytes -= entry->bytes;
  cache->evict(cache->owner, entry->program);
}

glia_status_t glia_memory_cache_add(glia_memory_cache_t *cache, const glia_source_t *source,
                                    glia_program_t *program) {
  const int64_t *key = glia_arena_copy(&program->graph.arena, source->words,
                                       (size_t)source->word_count * sizeof *key);
  if (!key) return GLIA_OUT_OF_MEMORY;
  int64_t bytes = glia_graph_bytes(&program->graph);
  cache->bytes += bytes;
  while (cache->count == GLIA_MEMORY_CACHE_PROGRAMS ||
         (cache->count >= ALWAYS_KEPT && cache->bytes > MAX_BYTES)) {
    evict_oldest(cache);
  }
  cache->entries[cache->count] = (glia_cached_program_t){glia_hash_words(key, source->word_count),
                                                         program, key, source->word_count, bytes};
  move_to_front(cache, cache->count++);
  return GLIA_OK;
}

void glia_memory_cache_clear(glia_memory_cache_t *cache) {
  while (cache->count > 0) evict_oldest(cache);
}
