// What PyTorch asks of an accelerator outside the dispatcher: generators, pinned memory, resizing.
#ifndef GLIA_SHIM_HOOKS_H
#define GLIA_SHIM_HOOKS_H

namespace glia {

// Throws if another package has registered its own.
void register_hooks();

}  // namespace glia

#endif
