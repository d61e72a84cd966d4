// The private API for the lazy device. runtime/lazy.h says what that is.
#ifndef GLIA_API_LAZY_H
#define GLIA_API_LAZY_H

#include "base/dtype.h"
#include "glia/glia.h"
#include "graph/view.h"
#include "runtime/lazy_graph.h"

#ifdef __cplusplus
extern "C" {
#endif

// Before a read by the user: runs the pending graph if it computes this buffer, and reports the
// first error in the data since the last report.
GLIA_API glia_status_t glia_lazy_read(int32_t buffer);

// Makes a buffer that holds the elements of `source` in row-major order, and from then on behaves
// as an alias of them (runtime/mirrors.h). The caller owns it.
GLIA_API glia_status_t glia_mirror_create(const glia_view_t *source, int32_t *out_buffer);

// The same number for all buffers that are linked as mirrors and bases; negative for any other.
GLIA_API int32_t glia_mirror_family(int32_t buffer);

// Whether a write by the host would make a graph run: the pending one uses the buffer, or it has a
// family.
GLIA_API bool glia_lazy_uses(int32_t buffer);

// Runs the queue if it holds collectives, so that a later one cannot pass them by.
GLIA_API glia_status_t glia_lazy_finish_collectives(void);

// The type that the device's values of `dtype` are rounded to (XLA_USE_BF16, XLA_DOWNCAST_BF16).
GLIA_API glia_status_t glia_lazy_precision(glia_dtype_t dtype, glia_dtype_t *out_held);

// After a GLIA_PAUSED: the graph that waits to be accepted, if there is one.
GLIA_API bool glia_lazy_offered(glia_lazy_graph_t *out_graph);

// Lets that graph run, and fills in the rest of it. `site` is where it ends. `*out_accepted` is
// false, and nothing is done, if another thread was first.
GLIA_API glia_status_t glia_lazy_accept(glia_lazy_graph_t *graph, const glia_lazy_files_t *files,
                                        const glia_site_t *site, bool *out_accepted);

// For a front end that cannot accept the graph. Its work stays queued, and more calls may join it.
GLIA_API void glia_lazy_decline(const glia_lazy_graph_t *graph);

// From now on, a new graph says how it differs from earlier ones.
GLIA_API void glia_lazy_want_differences(void);

#ifdef __cplusplus
}
#endif

#endif
