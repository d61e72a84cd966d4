// The program glia-overlay, which people never start themselves.
//
//   glia-overlay run FD PROGRAM WORD...   becomes PROGRAM, under the overlay. If it cannot, it
//                                         writes "ERRNO MESSAGE" to FD; the errno is that of
//                                         starting PROGRAM, or 0 if the overlay was refused
//   glia-overlay supervise                supervises the process that started it (overlay.c)
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/linux/overlay/overlay.h"
#include "base/linux/overlay/supervisor/aside.h"
#include "base/linux/overlay/supervisor/changes.h"
#include "base/linux/overlay/supervisor/policy.h"
#include "base/linux/overlay/supervisor/tracer.h"
#include "base/settings.h"

static int run(int failures, char **command) {
  if (glia_overlay_enter_with("/proc/self/exe") != GLIA_OK) {
    dprintf(failures, "0 %s", glia_message());
    return 1;
  }
  fcntl(failures, F_SETFD, FD_CLOEXEC);
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): running it is our job
  execv(command[0], command + 1);
  dprintf(failures, "%d %s", errno, strerror(errno));
  return 1;
}

// The run decides what a signal means, and we stay for as long as it does. We must not keep its
// pipes, sockets and locks open either, but for standard error.
static void detach(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  setsid();
  umask(0);
  DIR *descriptors = opendir("/proc/self/fd");
  if (!descriptors) return;
  for (struct dirent *entry = readdir(descriptors); entry; entry = readdir(descriptors)) {
    int descriptor = (int)strtol(entry->d_name, NULL, 10);
    if (descriptor > STDERR_FILENO && descriptor != dirfd(descriptors)) close(descriptor);
  }
  closedir(descriptors);
  struct rlimit files;  // each renamed entry takes one
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

static void release(int descriptor) {
  int nothing = open("/dev/null", O_RDWR);
  if (nothing < 0 || nothing == descriptor) return;
  dup2(nothing, descriptor);
  close(nothing);
}

static glia_status_t start(pid_t process) {
  const char *chosen = glia_setting("TMPDIR");
  if (!chosen) chosen = "/tmp";
  glia_path_t temporary;
  int error = realpath(chosen, temporary) ? glia_aside_create(temporary) : errno;
  if (error) {
    return glia_fail(GLIA_SYSTEM, "no folder can be made in %s (%s); set TMPDIR to another", chosen,
                     strerror(error));
  }
  glia_policy_start(temporary);
  error = chdir("/") == 0 ? glia_tracer_attach(process) : errno;
  if (!error) return GLIA_OK;
  glia_aside_tidy();
  return glia_fail(GLIA_SYSTEM,
                   "ptrace is refused here (%s). Run it outside any debugger; in a container, add "
                   "the capability SYS_PTRACE",
                   strerror(error));
}

static void report(void) {
  if (glia_aside_holds_files()) {
    glia_warn("this run made values up, so your files are as they were; what it wrote is in %s",
              glia_aside_folder());
  } else if (glia_changes_exist()) {
    glia_warn("this run made values up, so your files are as they were");
  }
}

static int supervise(void) {
  pid_t process = getppid(), child = fork();  // so that the run never meets us among its children
  if (child != 0) return child < 0;
  detach();
  release(STDOUT_FILENO);
  pid_t self = getpid();
  char go;
  if (send(STDIN_FILENO, &self, sizeof self, 0) < 0 || recv(STDIN_FILENO, &go, 1, 0) != 1) return 1;
  const char *problem = start(process) == GLIA_OK ? "" : glia_message();
  send(STDIN_FILENO, problem, strlen(problem) + 1, 0);
  if (problem[0]) return 1;
  release(STDIN_FILENO);

  bool others_go_on = glia_tracer_run_until_exit(process);
  report();
  release(STDERR_FILENO);
  if (!others_go_on) glia_aside_tidy();
  glia_tracer_run_to_end();
  if (others_go_on) glia_aside_tidy();
  return 0;
}

int main(int count, char **words) {
  if (count == 2 && strcmp(words[1], "supervise") == 0) return supervise();
  if (count >= 5 && strcmp(words[1], "run") == 0) {
    return run((int)strtol(words[2], NULL, 10), words + 3);
  }
  glia_warn("glia-overlay is a part of `glia check` and `neuron_parallel_compile`");
  return 2;
}
