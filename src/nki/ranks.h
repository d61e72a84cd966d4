// The arithmetic of nki.collectives. Their data travels through a host call.
#ifndef GLIA_NKI_RANKS_H
#define GLIA_NKI_RANKS_H

#include "nki/dtypes.h"
#include "nki/operators.h"

// out[i] = op(op(parts[0][i], parts[1][i]), ...), in that order, so that every rank gets the same
// bits. Floats are combined in float32 and rounded once. Integers are exact, and wrap round.
// `op` has an exact form, `dtype` is not packed, and `out` may be one of the parts.
void glia_nki_reduce_ranks(glia_nki_operator_t op, glia_nki_dtype_t dtype, void *out,
                           void *const *parts, int part_count, int64_t count);

#endif
