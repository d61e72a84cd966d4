// What passes through the overlay: the places that a run may really change.
//
//   - The kernel's own folders, /proc and /sys.
//   - Glia's caches and downloaded models. They are known by their names, since a script may choose
//     their place in its own code.
//   - The folders through which the run reports to the command that started it.
//   - Temporary files: what the run itself makes at the top of the temporary folder or /dev/shm.
//     People keep checkpoints there too, so what was there before does not pass, and nor does a new
//     folder such as /tmp/output, unless it is private as mkdtemp makes it.
//
// The folder in which the run started never passes.
#ifndef GLIA_OVERLAY_SUPERVISOR_POLICY_H
#define GLIA_OVERLAY_SUPERVISOR_POLICY_H

#include <sys/types.h>

#include "overlay/supervisor/paths.h"

// Reads the working folder and the environment. `temporary` has no symbolic links.
void glia_policy_start(const char *temporary);

// Whether this real file or folder passes, with all that lies below it. `mode` includes its type.
bool glia_policy_passes(const char *path, mode_t mode);

// The same for one that the run is about to make, where there is no real one. If so, it keeps
// passing.
bool glia_policy_admits(const char *path, mode_t mode);

#endif
