// The names in a folder that has a place aside. The kernel cannot list those, since it would show
// hidden names and our records, and miss those of the other side.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_LISTING_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_LISTING_H

#include <dirent.h>

#include "base/alloc.h"
#include "base/linux/overlay/supervisor/tree.h"

// "." and ".." come first. Release it with glia_free(listing.items).
typedef GLIA_ARRAY(struct dirent64) glia_listing_t;
enum { GLIA_LISTING_DOTS = 2 };

int glia_listing_read(const glia_entry_t *folder, glia_listing_t *out);

// Answers getdents64, whose state is the descriptor's position: `*position` is that before, and
// becomes what it must be set to. Fills `buffer`, and sets `*bytes` from its size to what is used.
// Gives EOPNOTSUPP if the kernel should answer, because the folder needs no help or because the
// kernel began this listing. `folder` is NULL if it has been removed.
int glia_listing_continue(const glia_entry_t *folder, int64_t *position, char *buffer,
                          int64_t *bytes);

#endif
