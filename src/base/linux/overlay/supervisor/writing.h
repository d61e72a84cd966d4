// The calls that may change a file. None reaches the kernel unless its paths lie aside or pass.
// Each function returns 0, or the errno with which the call fails.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_WRITING_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_WRITING_H

#include "base/linux/overlay/supervisor/call.h"

int glia_writing_open(glia_stopped_call_t *call);
int glia_writing_truncate(glia_stopped_call_t *call);
int glia_writing_attributes(glia_stopped_call_t *call);
int glia_writing_create(glia_stopped_call_t *call);  // GLIA_SYSCALL_MKDIR and SYMLINK too
int glia_writing_remove(glia_stopped_call_t *call);
int glia_writing_rename(glia_stopped_call_t *call);
int glia_writing_link(glia_stopped_call_t *call);
int glia_writing_socket(glia_stopped_call_t *call);  // GLIA_SYSCALL_BIND and CONNECT

#endif
