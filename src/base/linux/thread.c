#include "base/linux/thread.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_CPUS = 8192 };

int glia_thread_id(void) {
  return (int)syscall(SYS_gettid);  // glibc has gettid() only from 2.30 on
}

bool glia_thread_is_main(void) {
  return glia_thread_id() == getpid();
}

int64_t glia_thread_allowed_cpus(void) {
  cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof sets, sets);
}
