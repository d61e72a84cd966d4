// The private folder that holds a run's changes. What the run sees as /a/b lies at ASIDE/a/b:
//
//   - A file, link or folder that the run made or changed.
//   - A shadow: a folder that lies over a real one. In its subfolder GLIA_RECORDS, the link
//     `origin` points at the real folder, and `hidden/NAME` says that the real NAME is not seen.
//   - A stand-in: a link that takes the place of a real file, so that the file can be renamed or
//     removed without a copy. Its target is GLIA_STAND_IN and then the real path, so it leads
//     nowhere if the kernel ever follows it.
//
// So the kernel itself makes, renames and removes entries here, with its own rules and errors.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_ASIDE_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_ASIDE_H

#include "base/linux/overlay/supervisor/paths.h"

#define GLIA_RECORDS ".glia-overlay"
#define GLIA_ORIGIN GLIA_RECORDS "/origin"
#define GLIA_HIDDEN GLIA_RECORDS "/hidden"
#define GLIA_STAND_IN "/dev/null/stands-for"

// Makes the folder, as a shadow of the root.
int glia_aside_create(const char *temporary);
const char *glia_aside_folder(void);

// Where the entry at `path` is kept, whether or not it is there.
int glia_aside_path(const char *path, glia_path_t out);

// Gives a new folder the records of a shadow.
int glia_aside_add_records(const char *folder, const char *origin);

// Whether this is a stand-in, and for which real file.
bool glia_aside_read_stand_in(const char *link, glia_path_t out_real);

// Whether there is anything that the run wrote.
bool glia_aside_holds_files(void);

// Removes all else, and the folder too if that leaves nothing. The run must have ended.
void glia_aside_tidy(void);

#endif
