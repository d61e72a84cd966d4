// The kernel finds a script's interpreter by itself, among the real files. If the run has made or
// moved that program, as with a new virtual environment, we start it in the kernel's place.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_SCRIPTS_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_SCRIPTS_H

#include "base/linux/overlay/supervisor/call.h"

// Decides an execve. Returns 0, or the errno with which it fails.
int glia_scripts_execute(glia_stopped_call_t *call);

#endif
