#include "base/linux/overlay/supervisor/thread.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/linux/proc.h"

typedef struct user_regs_struct registers_t;

static int get(pid_t thread, registers_t *out) {
  struct iovec all = {out, sizeof *out};
  return glia_errno_of(ptrace(PTRACE_GETREGSET, thread, (long)NT_PRSTATUS, &all));
}

static int set(pid_t thread, registers_t *registers) {
  struct iovec all = {registers, sizeof *registers};
  return glia_errno_of(ptrace(PTRACE_SETREGSET, thread, (long)NT_PRSTATUS, &all));
}

#ifdef __x86_64__

#define ARGUMENTS(r) {&(r).rdi, &(r).rsi, &(r).rdx, &(r).r10, &(r).r8, &(r).r9}
#define NUMBER(r) (r).orig_rax
#define RESULT(r) (r).rax

static int set_with_number(pid_t thread, registers_t *registers, int64_t number) {
  registers->orig_rax = number;
  return set(thread, registers);
}

static void step_back(registers_t *registers, int64_t number) {
  registers->rip -= 2;
  registers->rax = number;
}

#else

#define ARGUMENTS(r) \
  {&(r).regs[0], &(r).regs[1], &(r).regs[2], &(r).regs[3], &(r).regs[4], &(r).regs[5]}
#define NUMBER(r) (r).regs[8]
#define RESULT(r) (r).regs[0]

// The kernel has its own copy of the number, so x8 keeps the program's.
static int set_with_number(pid_t thread, registers_t *registers, int64_t number) {
  int chosen = (int)number;
  struct iovec one = {&chosen, sizeof chosen};
  GLIA_TRY_ERRNO(set(thread, registers));
  return glia_errno_of(ptrace(PTRACE_SETREGSET, thread, (long)NT_ARM_SYSTEM_CALL, &one));
}

static void step_back(registers_t *registers, int64_t number) {
  (void)number;
  registers->pc -= 4;
}

#endif

int glia_thread_get_request(pid_t thread, glia_invocation_t *out) {
  registers_t registers;
  GLIA_TRY_ERRNO(get(thread, &registers));
  unsigned long long *arguments[] = ARGUMENTS(registers);
  *out = (glia_invocation_t){.number = (int64_t)NUMBER(registers)};
  for (int i = 0; i < 6; i++) out->arguments[1 + i] = *arguments[i];
  return 0;
}

static int get_with_arguments(pid_t thread, const glia_invocation_t *request, registers_t *out) {
  GLIA_TRY_ERRNO(get(thread, out));
  unsigned long long *arguments[] = ARGUMENTS(*out);
  for (int i = 0; i < 6; i++) *arguments[i] = request->arguments[1 + i];
  return 0;
}

int glia_thread_set_request(pid_t thread, const glia_invocation_t *request) {
  registers_t registers;
  GLIA_TRY_ERRNO(get_with_arguments(thread, request, &registers));
  return set_with_number(thread, &registers, request->number);
}

int glia_thread_answer(pid_t thread, int64_t result) {
  registers_t registers;
  GLIA_TRY_ERRNO(get(thread, &registers));
  RESULT(registers) = result;
  return set_with_number(thread, &registers, -1);
}

int glia_thread_get_result(pid_t thread, int64_t *out) {
  registers_t registers;
  GLIA_TRY_ERRNO(get(thread, &registers));
  *out = (int64_t)RESULT(registers);
  return 0;
}

int glia_thread_finish(pid_t thread, const glia_invocation_t *own, int64_t result) {
  registers_t registers;
  GLIA_TRY_ERRNO(get_with_arguments(thread, own, &registers));
  RESULT(registers) = result;
  return set_with_number(thread, &registers, own->number);
}

int glia_thread_repeat(pid_t thread, const glia_invocation_t *own) {
  registers_t registers;
  GLIA_TRY_ERRNO(get_with_arguments(thread, own, &registers));
  step_back(&registers, own->number);
  return set_with_number(thread, &registers, -1);
}

static struct iovec remote(uint64_t address, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
  return (struct iovec){(void *)(uintptr_t)address, bytes};
}

static int check_moved(ssize_t moved, size_t bytes) {
  if (moved < 0) return errno;
  return (size_t)moved == bytes ? 0 : EFAULT;
}

int glia_thread_read(pid_t thread, uint64_t address, void *out, size_t bytes) {
  struct iovec here = {out, bytes}, there = remote(address, bytes);
  return check_moved(process_vm_readv(thread, &here, 1, &there, 1, 0), bytes);
}

int glia_thread_write(pid_t thread, uint64_t address, const void *data, size_t bytes) {
  struct iovec here = {(void *)data, bytes}, there = remote(address, bytes);
  return check_moved(process_vm_writev(thread, &here, 1, &there, 1, 0), bytes);
}

int glia_thread_read_path(pid_t thread, uint64_t address, glia_path_t out) {
  enum { PAGE = 4096 };  // the text may end just before memory that is not mapped
  for (size_t done = 0; done < PATH_MAX;) {
    size_t bytes = (size_t)glia_min(PAGE - (address + done) % PAGE, PATH_MAX - done);
    GLIA_TRY_ERRNO(glia_thread_read(thread, address + done, out + done, bytes));
    if (memchr(out + done, '\0', bytes)) return 0;
    done += bytes;
  }
  return ENAMETOOLONG;
}

int64_t glia_thread_file_position(pid_t thread, int descriptor) {
  char name[64];
  (void)snprintf(name, sizeof name, "%d/fdinfo/%d", (int)thread, descriptor);
  return glia_proc_number("/proc", name, "pos:");
}
