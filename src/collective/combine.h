// The arithmetic of the collectives that reduce.
#ifndef GLIA_COLLECTIVE_COMBINE_H
#define GLIA_COLLECTIVE_COMBINE_H

#include "base/status.h"
#include "collective/call.h"

const char *glia_combiner_name(glia_combiner_t combiner);

// Fails with GLIA_INVALID if the combiner has no meaning for the type.
glia_status_t glia_combine_check(const glia_call_terms_t *terms);

// out[i] = the combination of sources[r][i], taken in the order of r, so that whoever computes it
// gets the same bits. 16-bit floats are combined in float32 and rounded once. The sum of bools is
// their "or", and the average of integers rounds toward zero. `out` may be one of the sources.
void glia_combine(const glia_call_terms_t *terms, void *out, const void *const *sources,
                  const double *factors, int size, int64_t count);

#endif
