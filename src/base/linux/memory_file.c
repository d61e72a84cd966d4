#include "base/linux/memory_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SEAL_FUTURE_WRITE = 0x10 };  // older headers lack the name

int glia_memory_file_create(const char *name) {
  return memfd_create(name, MFD_CLOEXEC);
}

int glia_memory_file_create_fixed(const char *name, int64_t bytes) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes) {
    errno = EFBIG;  // to go past the limit would raise SIGXFSZ
    return -1;
  }
  int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return -1;
  int error = posix_fallocate(file, 0, bytes);
  if (!error && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) error = errno;
  if (!error) return file;
  close(file);
  errno = error;
  return -1;
}

void glia_memory_file_forbid_new_writers(int file) {
  (void)fcntl(file, F_ADD_SEALS, SEAL_FUTURE_WRITE | F_SEAL_SEAL);
}

bool glia_memory_file_cannot_shrink(int file) {
  int seals = fcntl(file, F_GET_SEALS);
  return seals >= 0 && (seals & F_SEAL_SHRINK);
}

void glia_memory_file_path(char path[GLIA_MEMORY_FILE_PATH_BYTES], int64_t pid, int64_t file) {
  (void)snprintf(path, GLIA_MEMORY_FILE_PATH_BYTES, "/proc/%" PRId64 "/fd/%" PRId64, pid, file);
}

bool glia_memory_file_path_is_of(const char *path, int64_t pid) {
  char folder[GLIA_MEMORY_FILE_PATH_BYTES];
  int length = snprintf(folder, sizeof folder, "/proc/%" PRId64 "/fd/", pid);
  return strncmp(path, folder, (size_t)length) == 0;
}

bool glia_memory_file_is_at(const char *path, const char *name) {
  char target[GLIA_MEMORY_FILE_PATH_BYTES] = "", expected[GLIA_MEMORY_FILE_PATH_BYTES];
  (void)snprintf(expected, sizeof expected, "/memfd:%s", name);
  return readlink(path, target, sizeof target - 1) >= 0 &&
         strncmp(target, expected, strlen(expected)) == 0;
}
