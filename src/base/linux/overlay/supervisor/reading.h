// The calls that change no file. Each function returns 0, or the errno with which the call fails.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_READING_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_READING_H

#include "base/linux/overlay/supervisor/call.h"

// Points the call at where its first path really is.
int glia_reading_redirect(glia_stopped_call_t *call, glia_follow_t follow, bool may_be_empty);

// GLIA_SYSCALL_READ, STAT, STATX and READLINK.
int glia_reading_inspect(glia_stopped_call_t *call);

int glia_reading_getcwd(glia_stopped_call_t *call);
int glia_reading_list(glia_stopped_call_t *call);

#endif
