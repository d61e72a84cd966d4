// Folders whose contents are trusted.
#ifndef GLIA_BASE_FOLDERS_H
#define GLIA_BASE_FOLDERS_H

// A descriptor of the folder, or -1 with errno set. EPERM says that it is not this user's alone, so
// that another could have planted files in it. `path` is relative to the descriptor `parent`, which
// may be AT_FDCWD.
int glia_folder_open_private(int parent, const char *path);

#endif
