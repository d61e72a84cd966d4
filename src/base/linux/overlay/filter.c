#include "base/linux/overlay/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/linux/overlay/calls.h"

#ifdef __x86_64__
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

typedef struct filter {
  struct sock_filter code[BPF_MAXINSNS];
  unsigned short length;
} filter_t;

static void load(filter_t *filter, size_t offset) {
  filter->code[filter->length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
}

// Its low half.
static void load_argument(filter_t *filter, int argument) {
  load(filter, offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (argument - 1));
}

static void skip(filter_t *filter, int test, uint32_t value, int if_true, int if_false) {
  filter->code[filter->length++] =
      (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, if_true, if_false);
}

static void answer(filter_t *filter, uint32_t action) {
  filter->code[filter->length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

static void add_row(filter_t *filter, const glia_syscall_t *row) {
  bool is_stat = row->kind == GLIA_SYSCALL_STAT || row->kind == GLIA_SYSCALL_STATX;
  if (is_stat && row->flags) {  // with AT_EMPTY_PATH it is fstat, which needs no supervisor
    skip(filter, BPF_JEQ, row->number, 0, 4);
    load_argument(filter, row->flags);
    skip(filter, BPF_JSET, AT_EMPTY_PATH, 0, 1);
    answer(filter, SECCOMP_RET_ALLOW);
  } else if (row->size) {
    skip(filter, BPF_JEQ, row->number, 0, 4);
    load_argument(filter, row->size);
    skip(filter, BPF_JGE, GLIA_LARGE_WRITE_BYTES, 1, 0);
    answer(filter, SECCOMP_RET_ALLOW);
  } else {
    skip(filter, BPF_JEQ, row->number, 0, 1);
  }
  switch (row->kind) {
    case GLIA_SYSCALL_ABSENT: answer(filter, SECCOMP_RET_ERRNO | ENOSYS); break;
    case GLIA_SYSCALL_DENIED: answer(filter, SECCOMP_RET_ERRNO | EPERM); break;
    default: answer(filter, SECCOMP_RET_TRACE);
  }
}

int glia_filter_install(void) {
  filter_t filter = {.length = 0};
  load(&filter, offsetof(struct seccomp_data, arch));
  skip(&filter, BPF_JEQ, NATIVE_ARCH, 0, 2);
  load(&filter, offsetof(struct seccomp_data, nr));
  skip(&filter, BPF_JGE, GLIA_FIRST_UNKNOWN_SYSCALL, 0, 1);
  answer(&filter, SECCOMP_RET_ERRNO | ENOSYS);
  for (int i = 0; i < glia_syscall_count; i++) add_row(&filter, &glia_syscalls[i]);
  answer(&filter, SECCOMP_RET_ALLOW);

  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return errno;
  struct sock_fprog program = {filter.length, filter.code};
  // Without SPEC_ALLOW, kernels before 5.16 slow all of a filtered process's arithmetic down.
  long failed = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
  if (failed < 0 && errno == EINVAL) {
    failed = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
  }
  if (failed > 0) return EBUSY;  // that thread has a filter of its own
  return failed < 0 ? errno : 0;
}
