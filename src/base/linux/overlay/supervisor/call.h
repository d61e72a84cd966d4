// A system call that has been stopped, and what is to become of it. Unless one of the functions
// below says otherwise, the kernel runs it as it is.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_CALL_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_CALL_H

#include "base/linux/overlay/calls.h"
#include "base/linux/overlay/supervisor/thread.h"
#include "base/linux/overlay/supervisor/tree.h"

// New data for an argument that is a pointer.
typedef struct glia_replacement {
  int argument;
  size_t bytes;
  glia_path_t data;
} glia_replacement_t;

enum { GLIA_MOST_REPLACEMENTS = 2 };

typedef struct glia_stopped_call {
  pid_t thread;
  const glia_syscall_t *row;
  glia_invocation_t request;  // what the kernel will run; it may be edited
  glia_replacement_t replacements[GLIA_MOST_REPLACEMENTS];
  int replacement_count;
  uint64_t scratch;  // the thread will find them here, PATH_MAX apart
  bool is_skipped;   // the kernel runs nothing
  bool has_result;   // the thread gets `result`, and not the kernel's
  int64_t result;
} glia_stopped_call_t;

// The row's flags, or 0.
static inline int glia_call_flags(const glia_stopped_call_t *call) {
  return (int)call->request.arguments[call->row->flags];
}

// Finds what one of its paths names. An empty path names the descriptor if `may_be_empty`.
int glia_call_look_up(const glia_stopped_call_t *call, glia_path_arguments_t where,
                      glia_follow_t follow, bool may_be_empty, glia_lookup_t *out);

// Each returns 0, unless it fails.
int glia_call_answer(glia_stopped_call_t *call, int64_t result);
int glia_call_replace(glia_stopped_call_t *call, int argument, const void *data, size_t bytes);

// Gives the call the absolute path `target` in place of the one that was looked up, unless the
// kernel would find the same by itself.
int glia_call_redirect(glia_stopped_call_t *call, int argument, const glia_lookup_t *lookup,
                       const char *target);

#endif
