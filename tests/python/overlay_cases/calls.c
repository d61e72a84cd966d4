// A static program that makes system calls by itself, so that no preloaded library could see them.
//
//   calls OPERATION A B           one operation on files; prints its errno
//   calls refusing WHAT COMMAND   runs a command where `namespaces`, `ptrace` or `seccomp` fail
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// As a container's profile does. A call is refused if its first argument has one of the bits.
static void refuse(unsigned number, unsigned bits, unsigned error) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof code / sizeof code[0], code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program)) _exit(99);
}

static int run_refusing(const char *what, char **command) {
  if (strcmp(what, "namespaces") == 0) {
    refuse(SYS_unshare, ~0u, EPERM);
    refuse(SYS_clone, CLONE_NEWUSER | CLONE_NEWNS, EPERM);
    refuse(SYS_clone3, ~0u, ENOSYS);
    if (unshare(CLONE_NEWUSER) == 0) return 98;
  } else {
    refuse(strcmp(what, "ptrace") == 0 ? SYS_ptrace : SYS_seccomp, ~0u, EPERM);
  }
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): running it is our job
  return execv(command[0], command);
}

static long open_file(const char *path, int flags) {
  return syscall(SYS_openat, AT_FDCWD, path, flags, 0644);
}

static long put(long file, const char *text) {
  return file < 0 ? file : syscall(SYS_write, file, text, strlen(text));
}

static long store(long file, const char *text) {
  struct stat info;
  if (file < 0 || fstat((int)file, &info) != 0 || info.st_size == 0) return file;
  char *memory = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, (int)file, 0);
  if (memory == MAP_FAILED) return -1;
  memory[0] = text[0];
  return 0;
}

static long reopen(long file) {
  char link[64];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%ld", file);
  return file < 0 ? file : open_file(link, O_WRONLY | O_APPEND);
}

static long link_unnamed(const char *folder, const char *path) {
  char link[64];
  long file = open_file(folder, O_TMPFILE | O_WRONLY);
  if (put(file, "unnamed") < 0) return -1;
  (void)snprintf(link, sizeof link, "/proc/self/fd/%ld", file);
  return syscall(SYS_linkat, AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

static long operate(const char *name, const char *a, const char *b) {
#define IS(word) (strcmp(name, word) == 0)
  if (IS("write")) return put(open_file(a, O_WRONLY | O_CREAT | O_TRUNC), b);
  if (IS("create")) return put(open_file(a, O_WRONLY | O_CREAT | O_EXCL), b);
  if (IS("nofollow")) return put(open_file(a, O_RDWR | O_NOFOLLOW), b);
  if (IS("empty")) return open_file(a, O_RDONLY | O_TRUNC);
  if (IS("ensure")) return open_file(a, O_RDONLY | O_CREAT);
  if (IS("map")) return store(open_file(a, O_RDWR), b);
  if (IS("reopen")) return put(reopen(open_file(a, O_RDONLY)), b);
  if (IS("unnamed")) return link_unnamed(a, b);
  if (IS("exchange")) return syscall(SYS_renameat2, AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE);
  if (IS("noreplace")) return syscall(SYS_renameat2, AT_FDCWD, a, AT_FDCWD, b, RENAME_NOREPLACE);
  if (IS("unlink")) return syscall(SYS_unlinkat, AT_FDCWD, a, 0);
  if (IS("rmdir")) return syscall(SYS_unlinkat, AT_FDCWD, a, AT_REMOVEDIR);
  long file = open_file(a, O_RDONLY);
  return file < 0 ? file : syscall(SYS_fchmod, file, 0750);
}

int main(int count, char **words) {
  if (count < 4) return 2;
  if (strcmp(words[1], "refusing") == 0) return run_refusing(words[2], words + 3);
  return printf("%d", operate(words[1], words[2], words[3]) < 0 ? errno : 0) < 0;
}
