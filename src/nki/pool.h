// Host memory for one run's tiles and scratch. The block that was given back last is taken first,
// so a kernel that makes a new tile in every unrolled iteration keeps working in cache.
#ifndef GLIA_NKI_POOL_H
#define GLIA_NKI_POOL_H

#include "base/util.h"

enum { GLIA_NKI_SIZE_CLASSES = 4 * 48 };

// Zero is empty.
typedef struct glia_nki_pool {
  struct glia_nki_block *all, *spare[GLIA_NKI_SIZE_CLASSES];
  int64_t unchecked_bytes;
  int64_t (*headroom)(void);  // optional: how much more the host can give
} glia_nki_pool_t;

// Uninitialised memory, aligned to a cache line, or NULL with the message set.
void *glia_nki_pool_take(glia_nki_pool_t *pool, int64_t bytes);
void glia_nki_pool_give(glia_nki_pool_t *pool, void *memory);  // which may be NULL

// Frees every block, given back or not.
void glia_nki_pool_release(glia_nki_pool_t *pool);

#endif
