#include "base/linux/overlay/reopen.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

static glia_status_t failure(const char *path) {
  return glia_fail(GLIA_SYSTEM, "%s is open for writing, and cannot be put aside (%s)", path,
                   strerror(errno));
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_redirected_output(const struct stat *file) {
  struct stat output;
  return (fstat(STDOUT_FILENO, &output) == 0 && is_same_file(file, &output)) ||
         (fstat(STDERR_FILENO, &output) == 0 && is_same_file(file, &output));
}

static glia_status_t reopen(int descriptor) {
  struct stat before, after;
  int flags = fcntl(descriptor, F_GETFL);
  int on_exec = fcntl(descriptor, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
  if ((flags & O_ACCMODE) == O_RDONLY || fstat(descriptor, &before) != 0 ||
      !S_ISREG(before.st_mode) || before.st_nlink == 0 || is_redirected_output(&before)) {
    return GLIA_OK;
  }
  char link[32], path[PATH_MAX] = {0};
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, path, sizeof path - 1) < 0) return failure(link);
  int copy = open(path, (flags & (O_ACCMODE | O_APPEND)) | O_CLOEXEC);
  if (copy < 0) return failure(path);
  bool done = fstat(copy, &after) == 0;
  if (done && !is_same_file(&after, &before)) {
    done = lseek(copy, lseek(descriptor, 0, SEEK_CUR), SEEK_SET) >= 0 &&
           dup3(copy, descriptor, on_exec) >= 0;
  }
  glia_status_t status = done ? GLIA_OK : failure(path);
  close(copy);
  return status;
}

static glia_status_t reopen_descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) return failure("/proc/self/fd");
  glia_status_t status = GLIA_OK;
  for (struct dirent *entry = readdir(folder); entry && status == GLIA_OK;
       entry = readdir(folder)) {
    if (entry->d_name[0] != '.') status = reopen((int)strtol(entry->d_name, NULL, 10));
  }
  closedir(folder);
  return status;
}

// A line of /proc/self/maps: "START-END rw-s OFFSET DEVICE INODE PATH".
static glia_status_t remap(char *line) {
  char *rest, *path = strchr(line, '/');
  uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
  if (!path || strncmp(rest, " rw-s ", 6) != 0) return GLIA_OK;
  off_t offset = (off_t)strtoull(rest + 6, NULL, 16);
  path[strcspn(path, "\n")] = '\0';
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return GLIA_OK;  // deleted, or a device
  int copy = open(path, O_RDWR | O_CLOEXEC);
  if (copy < 0) return failure(path);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gave the address as text
  void *memory = mmap((void *)start, end - start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      copy, offset);
  glia_status_t status = memory == MAP_FAILED ? failure(path) : GLIA_OK;
  close(copy);
  return status;
}

glia_status_t glia_overlay_reopen_files(void) {
  GLIA_TRY(reopen_descriptors());
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return failure("/proc/self/maps");
  glia_status_t status = GLIA_OK;
  char line[PATH_MAX + 128];
  while (status == GLIA_OK && fgets(line, sizeof line, maps)) status = remap(line);
  (void)fclose(maps);
  return status;
}
