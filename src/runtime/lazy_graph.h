// What the front end hears about a graph of the lazy device.
#ifndef GLIA_RUNTIME_LAZY_GRAPH_H
#define GLIA_RUNTIME_LAZY_GRAPH_H

#include "trace/records.h"

typedef enum glia_lazy_outcome {
  GLIA_LAZY_KNOWN,  // this context has run it before
  GLIA_LAZY_COMPILED,
  GLIA_LAZY_LOADED,   // from its program's file
  GLIA_LAZY_SKIPPED,  // it is new, and a dry run compiles nothing
} glia_lazy_outcome_t;

enum { GLIA_LAZY_TEXT_BYTES = 256 };

typedef struct glia_lazy_graph {
  uint64_t identity;
  int64_t instructions;
  glia_cause_t cause;
  bool wants_files;  // it is new and may come again, so it belongs in the cache on disk

  // These are known once it has been accepted.
  glia_lazy_outcome_t outcome;
  int64_t compile_ns;
  char difference[GLIA_LAZY_TEXT_BYTES];   // from the nearest earlier graph, if anyone wants that
  char cache_error[GLIA_LAZY_TEXT_BYTES];  // why its files could not be written
} glia_lazy_graph_t;

// Where a graph's files belong. NULL paths keep it out of the cache.
typedef struct glia_lazy_files {
  const char *source, *program;
} glia_lazy_files_t;

#endif
