// Paths as text. Here and in the rest of the supervisor, an int result is 0 or an errno, since
// most failures become the result of the run's own system call.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_PATHS_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_PATHS_H

#include <errno.h>
#include <limits.h>

#include "base/util.h"

// Returns from the calling function unless `call` gives 0.
#define GLIA_TRY_ERRNO(call)        \
  do {                              \
    int error_ = (call);            \
    if (error_ != 0) return error_; \
  } while (0)

typedef char glia_path_t[PATH_MAX];

// The result of a system call, as 0 or an errno.
static inline int glia_errno_of(int64_t result) {
  return result < 0 ? errno : 0;
}

// The arguments may include `out`.
int glia_path_print(glia_path_t out, const char *format, ...) __attribute__((format(printf, 2, 3)));
int glia_path_join(glia_path_t out, const char *folder, const char *name);
int glia_path_read_link(const char *link, glia_path_t out);

// The folder that holds an absolute path, and the last name in it.
void glia_path_parent(const char *path, glia_path_t out);
const char *glia_path_name(const char *path);

// What follows `folder` in `path`: "" or "/...". NULL if the path does not lie in that folder.
const char *glia_path_below(const char *path, const char *folder);

// Copies the next name of `*rest` and moves past it. `out` is empty if there is none.
int glia_path_next_name(const char **rest, char out[NAME_MAX + 1]);

#endif
