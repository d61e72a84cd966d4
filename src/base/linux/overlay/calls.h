// Every system call that can name or change a file, and where its arguments are.
// Writing through a descriptor needs no row, since opening it for writing had one.
#ifndef GLIA_BASE_LINUX_OVERLAY_CALLS_H
#define GLIA_BASE_LINUX_OVERLAY_CALLS_H

#include "base/util.h"

typedef enum glia_syscall_kind {
  GLIA_SYSCALL_READ,        // looks at what a path names, and changes nothing
  GLIA_SYSCALL_STAT,        // the same, filling the `struct stat` that follows the path
  GLIA_SYSCALL_STATX,       // or a `struct statx`
  GLIA_SYSCALL_READLINK,    // the buffer and its size follow the path
  GLIA_SYSCALL_OPEN,        // `flags` holds O_ flags, and the mode follows; none means creat
  GLIA_SYSCALL_TRUNCATE,    // the length follows the path
  GLIA_SYSCALL_ATTRIBUTES,  // sets a mode, an owner, times or extended attributes
  GLIA_SYSCALL_MKDIR,       // the mode follows the path
  GLIA_SYSCALL_CREATE,      // makes a special file
  GLIA_SYSCALL_SYMLINK,
  GLIA_SYSCALL_EXECUTE,
  GLIA_SYSCALL_REMOVE,
  GLIA_SYSCALL_RENAME,
  GLIA_SYSCALL_LINK,
  GLIA_SYSCALL_BIND,
  GLIA_SYSCALL_CONNECT,
  GLIA_SYSCALL_GETCWD,
  GLIA_SYSCALL_LIST,
  GLIA_SYSCALL_WRITE,   // stopped only so that large runs of zeros take no room
  GLIA_SYSCALL_ABSENT,  // fails as on an older kernel, so that programs use another
  GLIA_SYSCALL_DENIED,  // fails as for a user who is not root
} glia_syscall_kind_t;

// Arguments are numbered from 1, so that 0 means that a call has no such argument.
typedef struct glia_path_arguments {
  int folder;  // the descriptor at which a relative path starts; without a path, the file itself
  int path;
} glia_path_arguments_t;

typedef struct glia_syscall {
  int number;
  glia_syscall_kind_t kind;
  glia_path_arguments_t first, second;
  int flags;
  bool no_follow;  // acts on a symbolic link itself
  int by_path;     // for a call on a descriptor: the one that does the same to a path
  int size;        // GLIA_SYSCALL_WRITE: the count of bytes
} glia_syscall_t;

extern const glia_syscall_t glia_syscalls[];
extern const int glia_syscall_count;

enum {
  // Calls from this number on (Linux 6.6) are newer than the table, and are treated as absent.
  GLIA_FIRST_UNKNOWN_SYSCALL = 452,
  // faccessat(GLIA_PROBE_FOLDER, "", F_OK) succeeds only if the supervisor redirects it.
  GLIA_PROBE_FOLDER = -0x676c6961,
  GLIA_LARGE_WRITE_BYTES = 1 << 18,
};

// NULL if the call has no row.
const glia_syscall_t *glia_syscall_find(int64_t number);

#endif
