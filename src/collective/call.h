// One rank's part in a collective.
//
// Every kind is the same thing underneath: each rank has a span for each other rank, and a span in
// which it takes what that rank has for it. Unused spans are empty. In a kind that reduces, all of
// a rank's `receive` spans are one and the same, and take the combination of what arrives.
#ifndef GLIA_COLLECTIVE_CALL_H
#define GLIA_COLLECTIVE_CALL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/dtype.h"
#include "glia/glia.h"

// X(id, name, whether it reduces, whether a rank sends every other the same span)
#define GLIA_COLLECTIVES(X)                 \
  X(BARRIER, "barrier", false, true)        \
  X(BROADCAST, "broadcast", false, true)    \
  X(ALL_GATHER, "all_gather", false, true)  \
  X(GATHER, "gather", false, false)         \
  X(SCATTER, "scatter", false, false)       \
  X(ALL_TO_ALL, "all_to_all", false, false) \
  X(ALL_REDUCE, "all_reduce", true, true)   \
  X(REDUCE, "reduce", true, false)          \
  X(REDUCE_SCATTER, "reduce_scatter", true, false)

#define GLIA_COLLECTIVE_ID(id, ...) GLIA_COLLECTIVE_##id,
typedef enum glia_collective_kind {
  GLIA_COLLECTIVES(GLIA_COLLECTIVE_ID) GLIA_COLLECTIVE_COUNT
} glia_collective_kind_t;
#undef GLIA_COLLECTIVE_ID

// In the order of PyTorch's ReduceOp.
typedef enum glia_combiner {
  GLIA_COMBINE_SUM,
  GLIA_COMBINE_AVG,
  GLIA_COMBINE_PRODUCT,
  GLIA_COMBINE_MIN,
  GLIA_COMBINE_MAX,
  GLIA_COMBINE_BAND,
  GLIA_COMBINE_BOR,
  GLIA_COMBINE_BXOR,
  GLIA_COMBINE_PREMUL_SUM,
  GLIA_COMBINE_COUNT,
} glia_combiner_t;

typedef struct glia_span {
  void *data;
  int64_t count;  // of elements
} glia_span_t;

enum { GLIA_TYPE_NAME_BYTES = 24 };

// What the ranks must agree on, but for `factor`.
typedef struct glia_call_terms {
  glia_collective_kind_t kind;
  int32_t root;  // negative if the kind has none
  int64_t element_bytes;
  char type_name[GLIA_TYPE_NAME_BYTES];  // as the caller knows it
  // These three are for kinds that reduce.
  glia_dtype_t dtype;
  glia_combiner_t combiner;
  double factor;  // of this rank's values, in PREMUL_SUM
} glia_call_terms_t;

typedef struct glia_collective {
  glia_call_terms_t terms;
  const glia_span_t *send, *receive;  // one of each for every rank, this one too
} glia_collective_t;

// The host program's transport, which reaches every rank.
typedef struct glia_network {
  // Sends `out[r]` to each other rank r and fills `in[r]` from it; the counts are bytes, and empty
  // spans are skipped. Returns NULL, or why it failed.
  const char *(*exchange)(void *context, const glia_span_t *out, const glia_span_t *in,
                          int64_t timeout_ms);
  void *context;
} glia_network_t;

// A process's place among those of its group that share its host.
typedef struct glia_host_place {
  int local_rank, local_size;
  bool shares_memory;  // whether the group's collectives go through shared memory
} glia_host_place_t;

#endif
