#include "base/linux/overlay/supervisor/tracer.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/linux/overlay/supervisor/holes.h"
#include "base/linux/overlay/supervisor/reading.h"
#include "base/linux/overlay/supervisor/scripts.h"
#include "base/linux/overlay/supervisor/writing.h"
#include "base/linux/proc.h"

// Why a thread will stop again when the kernel has run its call.
typedef enum awaited { NOTHING, EDITED_CALL, SCRATCH_MEMORY, WRITE } awaited_t;

typedef struct traced {
  pid_t thread;
  // Its memory for the paths that we give it, or 0. Below its stack is no place for them, since
  // some languages' stacks are tiny.
  uint64_t scratch;
  awaited_t awaited;
  glia_invocation_t own;  // the call as it made it
  bool has_result;
  int64_t result;
} traced_t;

static GLIA_ARRAY(traced_t) threads;

static traced_t *find(pid_t thread) {
  for (int64_t i = 0; i < threads.count; i++) {
    if (threads.items[i].thread == thread) return &threads.items[i];
  }
  return NULL;
}

// NULL if memory ran out.
static traced_t *find_or_add(pid_t thread) {
  return find(thread) || GLIA_PUSH(threads, (traced_t){.thread = thread}) ? find(thread) : NULL;
}

static void forget(pid_t thread) {
  traced_t *traced = find(thread);
  if (traced) *traced = threads.items[--threads.count];
}

// ---- A call ----

static int decide(glia_stopped_call_t *call) {
  switch (call->row->kind) {
    case GLIA_SYSCALL_READ:
    case GLIA_SYSCALL_STAT:
    case GLIA_SYSCALL_STATX:
    case GLIA_SYSCALL_READLINK: return glia_reading_inspect(call);
    case GLIA_SYSCALL_EXECUTE: return glia_scripts_execute(call);
    case GLIA_SYSCALL_GETCWD: return glia_reading_getcwd(call);
    case GLIA_SYSCALL_LIST: return glia_reading_list(call);
    case GLIA_SYSCALL_OPEN: return glia_writing_open(call);
    case GLIA_SYSCALL_TRUNCATE: return glia_writing_truncate(call);
    case GLIA_SYSCALL_ATTRIBUTES: return glia_writing_attributes(call);
    case GLIA_SYSCALL_MKDIR:
    case GLIA_SYSCALL_SYMLINK:
    case GLIA_SYSCALL_CREATE: return glia_writing_create(call);
    case GLIA_SYSCALL_REMOVE: return glia_writing_remove(call);
    case GLIA_SYSCALL_RENAME: return glia_writing_rename(call);
    case GLIA_SYSCALL_LINK: return glia_writing_link(call);
    case GLIA_SYSCALL_BIND:
    case GLIA_SYSCALL_CONNECT: return glia_writing_socket(call);
    default: return ENOSYS;
  }
}

static int carry_out(traced_t *traced, glia_stopped_call_t *call) {
  if (call->is_skipped) return glia_thread_answer(traced->thread, call->result);
  awaited_t awaited = EDITED_CALL;
  if (call->replacement_count && !traced->scratch) {  // it makes its own call again afterwards
    awaited = SCRATCH_MEMORY;
    call->replacement_count = 0;
    call->request = (glia_invocation_t){SYS_mmap,
                                        {0, 0, GLIA_MOST_REPLACEMENTS * PATH_MAX,
                                         PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1}};
  }
  for (int i = 0; i < call->replacement_count; i++) {
    const glia_replacement_t *replacement = &call->replacements[i];
    uint64_t address = traced->scratch + (uint64_t)i * PATH_MAX;
    GLIA_TRY_ERRNO(
        glia_thread_write(traced->thread, address, replacement->data, replacement->bytes));
    call->request.arguments[replacement->argument] = address;
  }
  if (memcmp(&call->request, &traced->own, sizeof traced->own) == 0) return 0;
  GLIA_TRY_ERRNO(glia_thread_set_request(traced->thread, &call->request));
  traced->awaited = awaited;
  traced->has_result = call->has_result;
  traced->result = call->result;
  return 0;
}

static int before_call(traced_t *traced) {
  GLIA_TRY_ERRNO(glia_thread_get_request(traced->thread, &traced->own));
  glia_stopped_call_t call = {.thread = traced->thread,
                              .row = glia_syscall_find(traced->own.number),
                              .request = traced->own,
                              .scratch = traced->scratch};
  if (!call.row) return ENOSYS;  // another filter asks for a tracer of its own
  if (call.row->kind == GLIA_SYSCALL_WRITE) {
    if (glia_holes_may_follow(traced->thread, &traced->own)) traced->awaited = WRITE;
    return 0;
  }
  GLIA_TRY_ERRNO(decide(&call));
  return carry_out(traced, &call);
}

static int after_call(traced_t *traced) {
  awaited_t awaited = traced->awaited;
  int64_t result;
  traced->awaited = NOTHING;
  GLIA_TRY_ERRNO(glia_thread_get_result(traced->thread, &result));
  if (awaited == WRITE) glia_holes_punch(traced->thread, &traced->own, result);
  if (awaited == WRITE || awaited == NOTHING) return 0;
  if (awaited == SCRATCH_MEMORY && result > 0) {
    traced->scratch = (uint64_t)result;
    return glia_thread_repeat(traced->thread, &traced->own);
  }
  if (traced->has_result && result >= 0) result = traced->result;
  return glia_thread_finish(traced->thread, &traced->own, result);
}

// ---- Events ----

static pid_t thread_of_event(pid_t thread) {
  unsigned long other = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, NULL, &other);
  return (pid_t)other;
}

static bool is_traced_by_us(pid_t thread) {
  glia_path_t folder;
  return glia_path_print(folder, "/proc/%d", (int)thread) == 0 &&
         glia_proc_number(folder, "status", "TracerPid:") == getpid();
}

static void serve_stop(pid_t thread, int status) {
  int event = status >> 16, signal = WSTOPSIG(status), error = 0;
  long passed_on = 0;
  traced_t *traced = find_or_add(thread);
  if (!traced) {
    error = ENOMEM;
  } else if (event == PTRACE_EVENT_SECCOMP) {
    error = before_call(traced);
    if (error) error = glia_thread_answer(thread, -error);
  } else if (event == PTRACE_EVENT_EXEC) {  // any thread may have called it, and took this id
    *traced = (traced_t){.thread = thread};
    if (thread_of_event(thread) != thread) forget(thread_of_event(thread));
  } else if (event == PTRACE_EVENT_STOP) {
    if (signal != SIGTRAP && ptrace(PTRACE_LISTEN, thread, NULL, NULL) == 0) return;  // as Ctrl-Z
  } else if (event) {  // it has started a thread or a process
    pid_t child = thread_of_event(thread);
    if (!find(child) && is_traced_by_us(child)) find_or_add(child);
  } else if (signal == (SIGTRAP | 0x80)) {
    error = after_call(traced);
  } else {
    passed_on = signal;
  }
  if (error == ESRCH) return;                      // it was killed meanwhile
  if (error) syscall(SYS_tkill, thread, SIGKILL);  // its call must not run as it is
  traced = find(thread);
  ptrace(traced && traced->awaited ? PTRACE_SYSCALL : PTRACE_CONT, thread, NULL, passed_on);
}

// False if no thread is left.
static bool serve_next(pid_t which) {
  int status;
  pid_t thread = TEMP_FAILURE_RETRY(waitpid(which, &status, __WALL));
  if (thread < 0) return false;
  if (WIFSTOPPED(status)) {
    serve_stop(thread, status);
  } else {
    forget(thread);
  }
  return true;
}

bool glia_tracer_run_until_exit(pid_t process) {
  siginfo_t next;
  while (TEMP_FAILURE_RETRY(waitid(P_ALL, 0, &next, WEXITED | WNOWAIT | __WALL)) == 0) {
    if (next.si_pid == process && next.si_code != CLD_TRAPPED) break;
    serve_next(next.si_pid);
  }
  forget(process);
  return threads.count > 0;
}

void glia_tracer_run_to_end(void) {
  while (serve_next(-1)) continue;
}

// A thread that is not yet traced may start another, so this goes round until it finds no new one.
int glia_tracer_attach(pid_t process) {
  const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
                       PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
                       PTRACE_O_EXITKILL;
  glia_path_t folder;
  GLIA_TRY_ERRNO(glia_path_print(folder, "/proc/%d/task", (int)process));
  int error = 0;
  for (int64_t before = -1; !error && before != threads.count;) {
    before = threads.count;
    DIR *tasks = opendir(folder);
    if (!tasks) return errno;
    for (struct dirent *task = readdir(tasks); task && !error; task = readdir(tasks)) {
      pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
      if (thread <= 0 || find(thread)) continue;
      error = glia_errno_of(ptrace(PTRACE_SEIZE, thread, NULL, options));
      if (!error || is_traced_by_us(thread)) error = find_or_add(thread) ? 0 : ENOMEM;
      if (error == ESRCH) error = 0;
    }
    closedir(tasks);
  }
  return error;
}
