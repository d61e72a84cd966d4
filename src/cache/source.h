// A source: an encoded graph with all else that its program depends on. Programs are filed under
// it, and a trial run saves it to be compiled later.
//
// In a source's file, version 1, the header of files.h has the magic "GLIAGRPH". Then come:
//
//   5  words in the graph     6  the passes that are off     7  whether the scalars are fixed
//   the graph (graph/encode.h); value and role of each scalar
#ifndef GLIA_CACHE_SOURCE_H
#define GLIA_CACHE_SOURCE_H

#include "cache/program_file.h"

typedef struct glia_source {
  const int64_t *words;
  const glia_scalar_t *scalars;
  int64_t word_count, scalar_count;
  unsigned disabled_passes;
  bool fixed_scalars;  // its program serves only these values, rather than all that its guards do
} glia_source_t;

// What names the source in a cache: the same in every process.
uint64_t glia_source_identity(const glia_source_t *source);

// The caller releases the graph, after a failure too.
glia_status_t glia_source_decode(const glia_source_t *source, glia_graph_t *graph);

// After a failure the program is empty.
glia_status_t glia_source_compile(const glia_source_t *source, glia_program_t *program);

// Below, `folder` and `path` are as for glia_file_read.

// True if the file holds this build's program for the source. Otherwise the program is empty.
bool glia_source_load_program(int folder, const char *path, const glia_source_t *source,
                              glia_program_t *program);
glia_status_t glia_source_store_program(int folder, const char *path, const glia_source_t *source,
                                        const glia_program_t *program);

glia_status_t glia_source_store(int folder, const char *path, const glia_source_t *source);

// Each fills empty `file`, which the caller frees in any case. The second accepts any words as a
// source's file, and gives that of its program.
glia_status_t glia_source_write(const glia_source_t *source, glia_words_t *file);
glia_status_t glia_source_compile_file(const int64_t *words, int64_t count, glia_words_t *file);

#endif
