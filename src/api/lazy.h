// The private API for the lazy device. runtime/lazy.h says what that is.
#ifndef GLIA_API_LAZY_H
#define GLIA_API_LAZY_H

#include "base/dtype.h"
#include "glia/glia.h"
#include "runtime/lazy_graph.h"

#ifdef __cplusplus
extern "C" {
#endif

// Before a read by the user: runs the pending graph if it computes this buffer, and reports the
// first error in the data since the last report.
GLIA_API glia_status_t glia_lazy_read(int32_t buffer);

// Whether the pending graph uses the buffer, so that the host could not write it without a flush.
GLIA_API bool glia_lazy_uses(int32_t buffer);

// Runs the queue if it holds collectives, so that a later one cannot pass them by.
GLIA_API glia_status_t glia_lazy_finish_collectives(void);

// The type that the device's values of `dtype` are rounded to (XLA_USE_BF16, XLA_DOWNCAST_BF16).
GLIA_API glia_status_t glia_lazy_precision(glia_dtype_t dtype, glia_dtype_t *out_held);

// After any GLIA_PAUSED, take all news. A graph that is GLIA_LAZY_UNPLACED pauses until it has been
// given its files, or NULL for none.
GLIA_API bool glia_lazy_news(glia_lazy_graph_t *out_graph);
GLIA_API glia_status_t glia_lazy_give_files(uint64_t identity, const char *source_path,
                                            const char *program_path);

GLIA_API void glia_lazy_want_differences(void);

#ifdef __cplusplus
}
#endif

#endif
