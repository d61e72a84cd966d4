// What passes through the overlay: the places that a run may really change.
//
//   - The kernel's own folders, /proc and /sys.
//   - Glia's caches and downloaded models. They are known by their names, since a script may choose
//     their place in its own code. People also save over a downloaded model, so what they could
//     save to does not pass: a download may only add to the Hub's snapshots and torch.hub's files.
//   - The folders through which the run reports to the command that started it.
//   - The shared memory of PyTorch, Python and OpenMP, which may be older than the overlay.
//   - Temporary files: what the run itself makes at the top of the temporary folder. People keep
//     checkpoints there too, so what was there before does not pass. Nor does a new /tmp/output/ or
//     /tmp/last.pt, unless it is private as mkdtemp and mkstemp make it.
//
// The folder in which the run started never passes.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_POLICY_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_POLICY_H

#include <sys/types.h>

#include "base/linux/overlay/supervisor/paths.h"

// Reads the working folder and the environment. `temporary` has no symbolic links.
void glia_policy_start(const char *temporary);

// Whether this real file or folder passes, with all that lies below it. `mode` includes its type.
bool glia_policy_passes(const char *path, mode_t mode);

// Whether the run may really make this, though it does not pass yet. A temporary file passes from
// then on, and a part of a snapshot is protected like any real file.
bool glia_policy_admits(const char *path, mode_t mode);

// Whether torch.hub downloads into this file, and will rename it.
bool glia_policy_is_unfinished_download(const char *path);

// Whether this file, which passes, is a finished download of the Hub, which never rewrites one.
bool glia_policy_is_blob(const char *path);

#endif
