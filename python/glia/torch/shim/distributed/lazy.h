// Collectives on the lazy device. Each joins the pending graph as a host call, which makes the same
// call on CPU aliases when the graph runs. So its work is complete at once: whatever uses its
// result comes later in the queue.
//
// Sends and receives start at once, since one that blocked the queue could wait for a later one.
#ifndef GLIA_SHIM_DISTRIBUTED_LAZY_H
#define GLIA_SHIM_DISTRIBUTED_LAZY_H

namespace glia {

void install_lazy_collectives();

// Comes before any communication that starts at once, so that all keep the order of their calls.
void finish_lazy_collectives();

// For a rank that leaves, which must not take up again a wait that Ctrl-C has ended.
void finish_lazy_collectives_unless_interrupted();

}  // namespace glia

#endif
