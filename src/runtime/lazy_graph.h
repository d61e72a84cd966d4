// What the host program hears about a graph of the lazy device.
#ifndef GLIA_RUNTIME_LAZY_GRAPH_H
#define GLIA_RUNTIME_LAZY_GRAPH_H

#include <stdint.h>

// Why a graph ends where it does.
typedef enum glia_cause {
  GLIA_CAUSE_SYNC,
  GLIA_CAUSE_READ,      // the user needs a value
  GLIA_CAUSE_FALLBACK,  // an operator does, which cannot wait in the queue
  GLIA_CAUSE_SIZE,
} glia_cause_t;

typedef enum glia_lazy_state {
  GLIA_LAZY_UNPLACED,  // it is new, and waits to be told where its files belong
  GLIA_LAZY_KNOWN,     // this process has run it before
  GLIA_LAZY_COMPILED,
  GLIA_LAZY_LOADED,   // from its program's file
  GLIA_LAZY_SKIPPED,  // it is new, and a dry run compiles nothing
} glia_lazy_state_t;

enum { GLIA_LAZY_TEXT_BYTES = 256 };

typedef struct glia_lazy_graph {
  uint64_t identity;
  int64_t instructions, compile_ns;
  int32_t cause, state;
  char difference[GLIA_LAZY_TEXT_BYTES];  // from the nearest earlier graph, if that was asked for
  char trouble[GLIA_LAZY_TEXT_BYTES];     // why its files could not be written
} glia_lazy_graph_t;

#endif
