// Keeps each cache on disk within GLIA_CACHE_MAX_MB, by removing what was used least recently. An
// entry's modification time says when that was.
//
// The cache of compiled graphs is one folder of files (disk_cache.h). That of the lazy device has a
// folder for each graph, <root>/neuronxcc-<version>+glia.<build>.<uid>/MODULE_<hashes>, and the
// limit holds for all of a user's builds together. Only files with Glia's names are removed, and
// what cannot be read or removed is left.
#ifndef GLIA_CACHE_PRUNE_H
#define GLIA_CACHE_PRUNE_H

#include "base/status.h"

glia_status_t glia_prune_limit(int64_t *out_max_bytes);

// `folder` is a descriptor of the cache of compiled graphs.
void glia_prune_files(int folder, int64_t max_bytes);

// `path` is absolute: a cache of compiled graphs, or a version folder of the lazy device's.
void glia_prune_cache(const char *path, int64_t max_bytes);

// For a module's folder that has just been written. Listing a full cache is slow, so this prunes
// for a process's first module, and then whenever it has added a thirty-second of the limit.
void glia_prune_after_module(const char *path, int64_t max_bytes);

#endif
