// The private API for asking whether the arguments of a call share memory. No element is touched.
#ifndef GLIA_API_OVERLAP_H
#define GLIA_API_OVERLAP_H

#include "base/strided.h"
#include "glia/glia.h"

// Whether an array that is `written` may share a byte with another. The answer is exact, except
// that it is true for strides so irregular that a long search does not settle it.
GLIA_API glia_status_t glia_writes_may_overlap(const glia_strided_t *arrays, const bool *written,
                                               int count, bool *out_overlap);

// See glia_strided_may_overlap_itself.
GLIA_API bool glia_elements_may_overlap(const glia_strided_t *array);

#endif
