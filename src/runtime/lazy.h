// The graphs of the lazy device, `xla`.
//
// It has the same queue as the eager one. While that holds lazy work it runs only where PyTorch/XLA
// would: at a sync, or when a value that it computes is needed. What it holds by then is a graph,
// whose identity is its structure, shapes and types.
//
// The host program knows the cache's layout and writes the logs. So the queue pauses for it to hear
// the news before each graph runs, and before that for it to place the files of a new one. The
// caller holds the lock.
#ifndef GLIA_RUNTIME_LAZY_H
#define GLIA_RUNTIME_LAZY_H

#include "runtime/lazy_graph.h"
#include "runtime/recording.h"

// A graph is cut at this many instructions, or when it alone keeps this much alive of what was
// uploaded for it. Until the next sync the queue then runs as it does for the eager device.
enum { GLIA_LAZY_MAX_INSTRUCTIONS = 100000, GLIA_LAZY_MAX_FREED_BYTES = 512 << 20 };

// Takes an ended recording as the next graph. For a new one it pauses until it has been placed, and
// then loads or compiles its program and leaves that with the executables.
glia_status_t glia_lazy_admit(const glia_recording_t *recording, glia_cause_t cause);

// Takes the oldest news. False if there is none.
bool glia_lazy_take_news(glia_lazy_graph_t *out_graph);

// Names the files of the graph with this identity. NULL paths keep it out of the cache.
glia_status_t glia_lazy_place(uint64_t identity, const char *source_path, const char *program_path);

// From now on, the news of a new graph says how it differs from earlier ones.
void glia_lazy_explain_differences(void);

#endif
