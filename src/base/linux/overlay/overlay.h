// The overlay keeps a run that makes values up from changing the user's files.
//
// It lies beneath every library, language and child process: a seccomp filter stops each system
// call that names a file, and a separate program, the supervisor, points the call at a private
// folder if it would change something. The run sees its own changes, and the real files get none.
//
// The supervisor uses ptrace, which needs neither root nor namespaces, and reaches static programs
// too. If it dies, the kernel kills the run; if a process escapes it, that one's calls fail.
//
//   calls.h                the system calls, in one table that the filter and the supervisor read
//   supervisor/tracer.h    follows processes; reading.h and writing.h decide each call
//   supervisor/tree.h      finds what a path names; changes.h prepares the private folder
//   supervisor/policy.h    says which folders the run may really change
#ifndef GLIA_BASE_LINUX_OVERLAY_OVERLAY_H
#define GLIA_BASE_LINUX_OVERLAY_OVERLAY_H

#include "base/status.h"

// Puts this process, and all that it starts from now on, under the overlay for good. Does nothing
// if it is there already. The supervisor is the program glia-overlay, beside this library.
// After a failure the caller must not make values up.
glia_status_t glia_overlay_enter(void);

// The same, given the path of that program.
glia_status_t glia_overlay_enter_with(const char *program);

#endif
