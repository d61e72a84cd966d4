// A dry run's checkpoints are as large as real ones, and nearly all zeros. Turning those into
// holes as they are written lets a model be sized on a machine that has no room to save it.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_HOLES_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_HOLES_H

#include "base/linux/overlay/supervisor/thread.h"

// Whether this write goes to a file aside.
bool glia_holes_may_follow(pid_t thread, const glia_invocation_t *write);

// After it has written so many bytes. The file reads the same whether or not this succeeds.
void glia_holes_punch(pid_t thread, const glia_invocation_t *write, int64_t bytes);

#endif
