// The kernel knows an open file or a working folder by its real path, whatever the run has renamed
// it to since. This finds the run's name for it.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_RENAMES_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_RENAMES_H

#include "base/linux/overlay/supervisor/paths.h"

// Follows the shadow or stand-in of `real`, which is at `path` and about to be renamed.
int glia_renames_follow(const char *real, const char *path, bool is_folder);

// A copy has replaced the stand-in.
int glia_renames_refresh(const char *real, const char *path);

// The path at which the run sees what the kernel calls `host`. ENOENT if the run has removed it.
int glia_renames_path_of(const char *host, glia_path_t out);

#endif
