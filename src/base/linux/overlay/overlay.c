// The side of the process that enters. It talks to the supervisor over a socket:
//
//   supervisor: its process id, which the process names as its tracer (Yama asks for that)
//   process:    one byte, to go ahead
//   supervisor: a message, which is empty if it now traces every thread
#include "base/linux/overlay/overlay.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/linux/overlay/calls.h"
#include "base/linux/overlay/filter.h"
#include "base/linux/overlay/reopen.h"

// Why an attempt failed. A second one would find the process half changed.
static char refusal[GLIA_MESSAGE_BYTES];

static bool is_inside(void) {
  return syscall(SYS_faccessat, GLIA_PROBE_FOLDER, "", F_OK) == 0;
}

static glia_status_t spawn(const char *program, int socket) {
  char *words[] = {"glia-overlay", "supervise", NULL};
  posix_spawn_file_actions_t actions;
  pid_t child;
  int error = posix_spawn_file_actions_init(&actions);
  if (!error) {
    error = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!error) error = posix_spawn(&child, program, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  if (error) return glia_fail(GLIA_SYSTEM, "%s cannot be run (%s)", program, strerror(error));
  (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));  // it leaves the work to a child of its own
  return GLIA_OK;
}

static glia_status_t get_traced(int socket) {
  pid_t supervisor;
  char problem[GLIA_MESSAGE_BYTES] = {0};
  if (TEMP_FAILURE_RETRY(recv(socket, &supervisor, sizeof supervisor, 0)) == sizeof supervisor) {
    (void)prctl(PR_SET_PTRACER, supervisor, 0, 0, 0);  // fails where there is no Yama
    if (send(socket, "", 1, MSG_NOSIGNAL) == 1 &&
        TEMP_FAILURE_RETRY(recv(socket, problem, sizeof problem - 1, 0)) > 0) {
      return problem[0] ? glia_fail(GLIA_SYSTEM, "%s", problem) : GLIA_OK;
    }
  }
  return glia_fail(GLIA_SYSTEM, "the program glia-overlay ended as it started");
}

static glia_status_t enter(const char *program) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
    return glia_fail(GLIA_SYSTEM, "no socket can be made (%s)", strerror(errno));
  }
  glia_status_t status = spawn(program, sockets[1]);
  close(sockets[1]);
  if (status == GLIA_OK) status = get_traced(sockets[0]);
  close(sockets[0]);
  GLIA_TRY(status);
  int error = glia_filter_install();
  if (error) {
    return glia_fail(GLIA_SYSTEM, "this system refuses a seccomp filter (%s)", strerror(error));
  }
  if (!is_inside()) {
    return glia_fail(GLIA_SYSTEM, "this system does not let a tracer redirect system calls (%s)",
                     strerror(errno));
  }
  return glia_overlay_reopen_files();
}

glia_status_t glia_overlay_enter_with(const char *program) {
  if (!refusal[0]) {
    if (is_inside() || enter(program) == GLIA_OK) return GLIA_OK;
    (void)snprintf(refusal, sizeof refusal, "%s", glia_message());
  }
  return glia_fail(GLIA_SYSTEM,
                   "this run would make values up, and your files cannot be protected from it: %s",
                   refusal);
}

glia_status_t glia_overlay_enter(void) {
  Dl_info library;
  const char *path = dladdr(refusal, &library) ? library.dli_fname : "";
  const char *slash = strrchr(path, '/');
  char program[PATH_MAX];
  (void)snprintf(program, sizeof program, "%.*sglia-overlay", slash ? (int)(slash - path) + 1 : 0,
                 path);
  return glia_overlay_enter_with(program);
}
