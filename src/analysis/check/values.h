// Looks through the values of a view. `memory` is where its buffer starts.
#ifndef GLIA_ANALYSIS_CHECK_VALUES_H
#define GLIA_ANALYSIS_CHECK_VALUES_H

#include "graph/view.h"

// Ordered from the mildest.
typedef enum glia_anomaly { GLIA_ALL_FINITE, GLIA_HAS_INFINITY, GLIA_HAS_NAN } glia_anomaly_t;

// GLIA_ALL_FINITE for anything but floats. Large views are shared among `threads`.
glia_anomaly_t glia_values_anomaly(const glia_view_t *view, const char *memory, int threads);

// Finds a value of an int64 or int32 view that is outside [least, most].
bool glia_values_find_outside(const glia_view_t *view, const char *memory, int64_t least,
                              int64_t most, int64_t *out_value);

#endif
