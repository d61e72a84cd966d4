// Prepares the folder of aside.h, so that a call which changes an entry can be pointed there.
// None of this changes what the run sees. Each function brings its entry up to date.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_CHANGES_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_CHANGES_H

#include "base/linux/overlay/supervisor/tree.h"

// For a call that makes, renames or removes the entry's name: the path to give it. `mode` is that
// of what would come to be there, or 0. A missing entry that the policy admits becomes a passed
// one.
int glia_changes_claim_name(glia_entry_t *entry, mode_t mode, glia_path_t out_target);

// For a rename: if it ends a download, and replaces nothing, `to` becomes a passed entry.
void glia_changes_finish_download(const glia_entry_t *from, glia_entry_t *to);

// For a call that changes what exists at the entry: the path to give it. A real file is copied,
// as far as its first `kept_bytes`.
int glia_changes_claim_contents(glia_entry_t *entry, int64_t kept_bytes, glia_path_t out_target);

// Copies all that is still real at the entry and below it, so that it can leave the overlay.
int glia_changes_copy_all(glia_entry_t *entry);

// Makes a merged folder that shows nothing really empty, so that the kernel can remove it.
int glia_changes_release_if_empty(glia_entry_t *entry);

// Whether anything has been claimed aside.
bool glia_changes_exist(void);

#endif
