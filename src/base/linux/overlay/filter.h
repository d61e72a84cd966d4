// The seccomp filter that hands the calls of calls.h to the supervisor.
#ifndef GLIA_BASE_LINUX_OVERLAY_FILTER_H
#define GLIA_BASE_LINUX_OVERLAY_FILTER_H

// Installs it on every thread of this process, for good. Returns 0 or an errno.
int glia_filter_install(void);

#endif
