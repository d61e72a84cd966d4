// The registers and memory of a traced thread that is stopped at a system call.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_THREAD_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_THREAD_H

#include <sys/types.h>

#include "base/linux/overlay/supervisor/paths.h"

typedef struct glia_invocation {
  int64_t number;
  uint64_t arguments[1 + 6];  // numbered from 1, as in calls.h; the first is always 0
} glia_invocation_t;

// Before the kernel runs the call.
int glia_thread_get_request(pid_t thread, glia_invocation_t *out);
int glia_thread_set_request(pid_t thread, const glia_invocation_t *request);
int glia_thread_answer(pid_t thread, int64_t result);  // in place of the kernel

// After it has run. A result is a value or minus an errno. Programs expect the registers of
// their own request to be unchanged, so the last two put those back.
int glia_thread_get_result(pid_t thread, int64_t *out);
int glia_thread_finish(pid_t thread, const glia_invocation_t *own, int64_t result);
int glia_thread_repeat(pid_t thread, const glia_invocation_t *own);

int glia_thread_read(pid_t thread, uint64_t address, void *out, size_t bytes);
int glia_thread_read_path(pid_t thread, uint64_t address, glia_path_t out);
int glia_thread_write(pid_t thread, uint64_t address, const void *data, size_t bytes);

// Of one of its descriptors, or -1.
int64_t glia_thread_file_position(pid_t thread, int descriptor);

#endif
