// The graphs of the lazy device, `xla`.
//
// It has the same queue as the eager one. While that holds lazy work it runs only where PyTorch/XLA
// would: at a sync, or when a value that it computes is needed. What it holds by then is a graph,
// whose identity is its structure, shapes and types.
//
// Python knows the cache's layout and writes the logs, and may do neither under the lock. So the
// queue *offers* each graph, and pauses. In that one pause the front end looks at the offer, names
// the files and accepts it. The queue takes no more calls until the graph has run or been declined.
#ifndef GLIA_RUNTIME_LAZY_H
#define GLIA_RUNTIME_LAZY_H

#include "executor/recording.h"
#include "runtime/lazy_graph.h"

struct glia_context;

// A graph is cut at this many instructions, or when it alone keeps this much alive of what was
// uploaded for it. Until the next sync the queue then runs as it does for the eager device.
enum { GLIA_LAZY_MAX_INSTRUCTIONS = 100000, GLIA_LAZY_MAX_FREED_BYTES = 512 << 20 };

enum { GLIA_LAZY_EARLIER_GRAPHS = 16 };

typedef enum glia_lazy_stage {
  GLIA_LAZY_GATHERING,
  GLIA_LAZY_OFFERED,
  GLIA_LAZY_ACCEPTED,
} glia_lazy_stage_t;

// Zero has seen no graph. In both of its rings, the oldest entry gives way.
typedef struct glia_lazy {
  glia_lazy_stage_t stage;  // of what waits in the queue
  glia_lazy_graph_t offer;
  GLIA_ARRAY(uint64_t) seen;  // identities
  int64_t seen_count;
  bool explains;  // a new graph is to say how it differs from the earlier ones
  glia_words_t earlier[GLIA_LAZY_EARLIER_GRAPHS];
} glia_lazy_t;

// Offers the queue's waiting recording, which has been ended.
void glia_lazy_offer(struct glia_context *context, glia_cause_t cause);

// Accepts the offer, loads or compiles the program of a new graph, and traces the graph as ending
// at `site`. After a failure there is no offer, and the work still waits.
glia_status_t glia_lazy_accept_offer(struct glia_context *context, const glia_lazy_files_t *files,
                                     glia_site_t site);

void glia_lazy_release(glia_lazy_t *lazy);

#endif
