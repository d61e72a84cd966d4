// A call's tensors, as the spans that its rank sends and receives (collective/call.h).
#ifndef GLIA_SHIM_DISTRIBUTED_SPANS_H
#define GLIA_SHIM_DISTRIBUTED_SPANS_H

#include "calls.h"
#include "channel.h"

namespace glia {

Collective to_spans(const Call &call, int rank, int size);

}  // namespace glia

#endif
