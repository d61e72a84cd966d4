#include "base/linux/overlay/calls.h"

#include <sys/syscall.h>

#define ROW(name, what, ...) {.number = SYS_##name, .kind = GLIA_SYSCALL_##what, __VA_ARGS__}
#define PATH .first = {0, 1}
#define AT .first = {1, 2}
#define DESCRIPTOR .first = {1, 0}

const glia_syscall_t glia_syscalls[] = {
    ROW(newfstatat, STAT, AT, .flags = 4),
    ROW(statx, STATX, AT, .flags = 3),
    ROW(openat, OPEN, AT, .flags = 3),
    ROW(getdents64, LIST),
    ROW(readlinkat, READLINK, AT, .no_follow = true),
    ROW(getcwd, GETCWD),
    ROW(faccessat, READ, AT),
    ROW(chdir, READ, PATH),
    ROW(execve, EXECUTE, PATH),
    ROW(execveat, READ, AT, .flags = 5),
    ROW(statfs, READ, PATH),
    ROW(getxattr, READ, PATH),
    ROW(lgetxattr, READ, PATH, .no_follow = true),
    ROW(listxattr, READ, PATH),
    ROW(llistxattr, READ, PATH, .no_follow = true),
    ROW(inotify_add_watch, READ, .first = {0, 2}),
    {.number = 439, .kind = GLIA_SYSCALL_READ, AT, .flags = 4},  // faccessat2

    ROW(truncate, TRUNCATE, PATH),
    ROW(fchmodat, ATTRIBUTES, AT),
    ROW(fchmod, ATTRIBUTES, DESCRIPTOR, .by_path = SYS_fchmodat),
    ROW(fchownat, ATTRIBUTES, AT, .flags = 5),
    ROW(fchown, ATTRIBUTES, DESCRIPTOR, .by_path = SYS_fchownat),
    ROW(utimensat, ATTRIBUTES, AT, .flags = 4),
    ROW(setxattr, ATTRIBUTES, PATH),
    ROW(lsetxattr, ATTRIBUTES, PATH, .no_follow = true),
    ROW(fsetxattr, ATTRIBUTES, DESCRIPTOR, .by_path = SYS_setxattr),
    ROW(removexattr, ATTRIBUTES, PATH),
    ROW(lremovexattr, ATTRIBUTES, PATH, .no_follow = true),
    ROW(fremovexattr, ATTRIBUTES, DESCRIPTOR, .by_path = SYS_removexattr),

    ROW(mkdirat, MKDIR, AT),
    ROW(mknodat, CREATE, AT),
    ROW(symlinkat, SYMLINK, .first = {2, 3}),
    ROW(unlinkat, REMOVE, AT),
    ROW(renameat, RENAME, AT, .second = {3, 4}),
    ROW(renameat2, RENAME, AT, .second = {3, 4}, .flags = 5),
    ROW(linkat, LINK, AT, .second = {3, 4}, .flags = 5),
    ROW(bind, BIND),
    ROW(connect, CONNECT),

    ROW(write, WRITE, .size = 3),
    ROW(pwrite64, WRITE, .size = 3),
    ROW(writev, WRITE),

#ifdef __x86_64__
    ROW(stat, STAT, PATH),
    ROW(lstat, STAT, PATH, .no_follow = true),
    ROW(open, OPEN, PATH, .flags = 2),
    ROW(creat, OPEN, PATH),
    ROW(readlink, READLINK, PATH, .no_follow = true),
    ROW(access, READ, PATH),
    ROW(chmod, ATTRIBUTES, PATH),
    ROW(chown, ATTRIBUTES, PATH),
    ROW(lchown, ATTRIBUTES, PATH, .no_follow = true),
    ROW(utime, ATTRIBUTES, PATH),
    ROW(utimes, ATTRIBUTES, PATH),
    ROW(futimesat, ATTRIBUTES, AT),
    ROW(mkdir, MKDIR, PATH),
    ROW(mknod, CREATE, PATH),
    ROW(symlink, SYMLINK, .first = {0, 2}),
    ROW(unlink, REMOVE, PATH),
    ROW(rmdir, REMOVE, PATH),
    ROW(rename, RENAME, PATH, .second = {0, 2}),
    ROW(link, LINK, PATH, .second = {0, 2}),
    ROW(getdents, ABSENT),
#endif

    {.number = 425, .kind = GLIA_SYSCALL_ABSENT},  // io_uring_setup: a ring's calls pass no filter
    {.number = 437, .kind = GLIA_SYSCALL_ABSENT},  // openat2

    // These reach files without a path, or change what paths mean.
    ROW(open_by_handle_at, DENIED),
    ROW(mount, DENIED),
    ROW(umount2, DENIED),
    ROW(chroot, DENIED),
    ROW(pivot_root, DENIED),
    ROW(setns, DENIED),
    ROW(swapon, DENIED),
    ROW(acct, DENIED),
    {.number = 428, .kind = GLIA_SYSCALL_DENIED},  // open_tree
    {.number = 429, .kind = GLIA_SYSCALL_DENIED},  // move_mount
    {.number = 430, .kind = GLIA_SYSCALL_DENIED},  // fsopen
};

const int glia_syscall_count = GLIA_COUNT(glia_syscalls);

const glia_syscall_t *glia_syscall_find(int64_t number) {
  for (int i = 0; i < glia_syscall_count; i++) {
    if (glia_syscalls[i].number == number) return &glia_syscalls[i];
  }
  return NULL;
}
