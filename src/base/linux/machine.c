#include "base/linux/machine.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/linux/proc.h"

void glia_machine_boot_id(char id[GLIA_BOOT_ID_BYTES]) {
  char text[GLIA_PROC_BYTES];
  glia_proc_read("/proc/sys/kernel/random", "boot_id", text);
  (void)snprintf(id, GLIA_BOOT_ID_BYTES, "%.*s", GLIA_BOOT_ID_BYTES - 1, text);
}

static uint64_t inode_of(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 ? info.st_ino : 0;
}

uint64_t glia_machine_pid_namespace(void) {
  return inode_of("/proc/self/ns/pid");
}

uint64_t glia_machine_network_namespace(void) {
  return inode_of("/proc/self/ns/net");
}

bool glia_machine_has_arm_bf16(void) {
#if defined(__aarch64__)
  enum { HAS_BF16 = 1 << 14 };
  return getauxval(AT_HWCAP2) & HAS_BF16;
#else
  return false;
#endif
}
