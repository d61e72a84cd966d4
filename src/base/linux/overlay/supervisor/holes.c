#include "base/linux/overlay/supervisor/holes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/linux/overlay/calls.h"
#include "base/linux/overlay/supervisor/aside.h"

enum { BLOCK = 1 << 16 };

static int link_of(pid_t thread, const glia_invocation_t *write, glia_path_t out) {
  return glia_path_print(out, "/proc/%d/fd/%d", (int)thread, (int)write->arguments[1]);
}

bool glia_holes_may_follow(pid_t thread, const glia_invocation_t *write) {
  glia_path_t link, host;
  struct stat info;
  return link_of(thread, write, link) == 0 && glia_path_read_link(link, host) == 0 &&
         glia_path_below(host, glia_aside_folder()) && stat(link, &info) == 0 &&
         S_ISREG(info.st_mode);
}

static bool is_zero(int file, int64_t offset) {
  static char block[BLOCK];
  return pread(file, block, BLOCK, offset) == BLOCK && block[0] == 0 &&
         memcmp(block, block + 1, BLOCK - 1) == 0;
}

void glia_holes_punch(pid_t thread, const glia_invocation_t *write, int64_t bytes) {
  glia_path_t link;
  if (bytes < GLIA_LARGE_WRITE_BYTES || link_of(thread, write, link) != 0) return;
  int64_t end = write->number == SYS_pwrite64
                    ? (int64_t)write->arguments[4] + bytes
                    : glia_thread_file_position(thread, (int)write->arguments[1]);
  int file = end < bytes ? -1 : open(link, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  for (int64_t start = glia_round_up(end - bytes, BLOCK), stop; start < end; start = stop + BLOCK) {
    for (stop = start; stop + BLOCK <= end && is_zero(file, stop);) stop += BLOCK;
    if (stop > start) {
      (void)fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, stop - start);
    }
  }
  close(file);
}
