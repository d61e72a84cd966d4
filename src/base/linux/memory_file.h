// Files that exist only in memory (memfd). One takes no disk, and is gone with the last process
// that has it open or mapped, however that ends. The user's other processes reach it through a path
// that names its creator and descriptor.
#ifndef GLIA_BASE_LINUX_MEMORY_FILE_H
#define GLIA_BASE_LINUX_MEMORY_FILE_H

#include "base/util.h"

enum { GLIA_MEMORY_FILE_PATH_BYTES = 64 };

// An empty file's descriptor, or -1 with errno set. `name` is only a label, and need not be unique.
int glia_memory_file_create(const char *name);

// The same, with `bytes` zeros that are allocated at once. Nobody can change its size, so no access
// to a mapping of it can raise SIGBUS.
int glia_memory_file_create_fixed(const char *name, int64_t bytes);

// Lets only the mappings that exist write to such a file from now on. Needs Linux 5.1, and does
// nothing before that.
void glia_memory_file_forbid_new_writers(int file);

// Whether `file` is a memory file that nobody can shorten.
bool glia_memory_file_cannot_shrink(int file);

// The path of descriptor `file` of process `pid`.
void glia_memory_file_path(char path[GLIA_MEMORY_FILE_PATH_BYTES], int64_t pid, int64_t file);

// Whether `path` has the form of such a path for process `pid`, which may have ended.
bool glia_memory_file_path_is_of(const char *path, int64_t pid);

// Whether `path` now leads to a memory file whose name starts with `name`.
bool glia_memory_file_is_at(const char *path, const char *name);

#endif
