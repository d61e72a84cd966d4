// The persistent cache of compiled graphs: one file per key, in a folder that only this user can
// write, TORCH_NEURONX_NEFF_CACHE_DIR/glia-<uid>/<hash of the key>.glia.
//
// A file is written aside and renamed, so there are no locks for a killed process to leave behind;
// at worst two processes compile the same graph. Whatever is wrong with a file makes it a miss, and
// trouble with the folder costs one warning.
#ifndef GLIA_CACHE_DISK_CACHE_H
#define GLIA_CACHE_DISK_CACHE_H

#include <limits.h>

#include "cache/source_file.h"

typedef struct glia_disk_cache {
  bool enabled;
  int64_t max_bytes;
  char folder[PATH_MAX];
} glia_disk_cache_t;

// Reads the settings. Touches no file.
glia_status_t glia_disk_cache_configure(glia_disk_cache_t *cache);

// True on a hit. After a miss the program is empty.
bool glia_disk_cache_load(const glia_disk_cache_t *cache, const glia_source_t *source,
                          glia_program_t *program);

// Also removes the least recently used files, until the folder is within its size.
void glia_disk_cache_store(const glia_disk_cache_t *cache, const glia_source_t *source,
                           const glia_program_t *program);

// For a trial run: saves the source beside where its program belongs, as <hash>.graph.
void glia_disk_cache_store_source(const glia_disk_cache_t *cache, const glia_source_t *source);

// Loads any program file. `*out_same_build` says whether this build of libglia wrote it.
glia_status_t glia_disk_cache_inspect(const char *path, glia_program_t *program,
                                      bool *out_same_build);

#endif
