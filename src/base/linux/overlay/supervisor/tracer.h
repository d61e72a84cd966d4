// Follows the threads of a run with ptrace. Each that stops at a call of calls.h has the call
// decided by reading.h or writing.h, and goes on.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_TRACER_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_TRACER_H

#include <sys/types.h>

#include "base/linux/overlay/supervisor/paths.h"

// Traces every thread of the process, and from then on all that they start.
int glia_tracer_attach(pid_t process);

// Serves them until that process has ended, and returns before its parent hears of that.
// Returns whether it leaves others behind.
bool glia_tracer_run_until_exit(pid_t process);

// Serves them until none is left.
void glia_tracer_run_to_end(void);

#endif
