#include "base/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int glia_folder_open_private(int parent, const char *path) {
  int folder = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  struct stat info;
  if (folder < 0 || (fstat(folder, &info) == 0 && info.st_uid == geteuid() &&
                     !(info.st_mode & (S_IWGRP | S_IWOTH)))) {
    return folder;
  }
  close(folder);
  errno = EPERM;
  return -1;
}
