// A source: an encoded graph with all else that its program depends on. It is what the compiler
// takes, and what the caches file programs under.
#ifndef GLIA_COMPILER_SOURCE_H
#define GLIA_COMPILER_SOURCE_H

#include "compiler/program.h"
#include "graph/encode.h"

typedef struct glia_source {
  const int64_t *words;
  const glia_scalar_t *scalars;
  int64_t word_count, scalar_count;
  unsigned disabled_passes;
  bool fixed_scalars;  // its program serves only these values, rather than all that its guards do
  bool is_untrusted;   // it came from a file, and is verified before it is compiled
} glia_source_t;

// What names the source in a cache: the same in every process.
uint64_t glia_source_identity(const glia_source_t *source);

// The caller releases the graph, after a failure too.
glia_status_t glia_source_decode(const glia_source_t *source, glia_graph_t *graph);

// After a failure the program is empty.
glia_status_t glia_source_compile(const glia_source_t *source, glia_program_t *program);

#endif
