// The programs that are kept in memory, so that a repeated step finds its own. The cache is
// bounded, and the least recently used program goes first. Zero, with `evict` set, is empty.
#ifndef GLIA_CACHE_MEMORY_CACHE_H
#define GLIA_CACHE_MEMORY_CACHE_H

#include "compiler/source.h"

enum { GLIA_MEMORY_CACHE_PROGRAMS = 512 };

typedef struct glia_cached_program {
  uint64_t hash;  // of the key
  glia_program_t *program;
  const int64_t *key;  // its source's words, in the program's arena
  int64_t key_count, bytes;
} glia_cached_program_t;

typedef struct glia_memory_cache {
  void (*evict)(void *owner, glia_program_t *program);  // gives a program back, to be freed
  void *owner;
  int count;
  int64_t bytes;
  glia_cached_program_t entries[GLIA_MEMORY_CACHE_PROGRAMS];  // most recently used first
} glia_memory_cache_t;

// The program for the source, which becomes the first entry; or NULL.
glia_program_t *glia_memory_cache_find(glia_memory_cache_t *cache, const glia_source_t *source);

// Makes the program the first entry, and may evict others. It stays the caller's after a failure.
glia_status_t glia_memory_cache_add(glia_memory_cache_t *cache, const glia_source_t *source,
                                    glia_program_t *program);

void glia_memory_cache_clear(glia_memory_cache_t *cache);

#endif
