#include "base/linux/overlay/supervisor/renames.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/linux/overlay/supervisor/aside.h"

// Beyond this, only folders are followed. A file's name is needed only for rare calls, such as
// fchmod on a descriptor that is not open for writing.
enum { MOST_FILES = 512 };

typedef struct renamed {
  char *real;
  int aside;  // a descriptor, whose path the kernel keeps up to date
} renamed_t;

static GLIA_ARRAY(renamed_t) renames;

static renamed_t *find(const char *real) {
  for (int64_t i = 0; i < renames.count; i++) {
    if (strcmp(renames.items[i].real, real) == 0) return &renames.items[i];
  }
  return NULL;
}

int glia_renames_refresh(const char *real, const char *path) {
  renamed_t *renamed = find(real);
  if (!renamed) return 0;
  glia_path_t aside;
  GLIA_TRY_ERRNO(glia_aside_path(path, aside));
  if (renamed->aside >= 0) close(renamed->aside);
  renamed->aside = open(aside, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  return glia_errno_of(renamed->aside);
}

int glia_renames_follow(const char *real, const char *path, bool is_folder) {
  if (!find(real) && (is_folder || renames.count < MOST_FILES)) {
    renamed_t renamed = {.real = strdup(real), .aside = -1};
    if (!renamed.real || !GLIA_PUSH(renames, renamed)) {
      free(renamed.real);
      return ENOMEM;
    }
  }
  return glia_renames_refresh(real, path);
}

int glia_renames_path_of(const char *host, glia_path_t out) {
  const char *rest = glia_path_below(host, glia_aside_folder());
  if (rest) return glia_path_print(out, "%s", rest[0] ? rest : "/");
  const renamed_t *nearest = NULL;
  for (int64_t i = 0; i < renames.count; i++) {
    const char *below = glia_path_below(host, renames.items[i].real);
    if (below && (!rest || below > rest)) nearest = &renames.items[i], rest = below;
  }
  if (!nearest) return glia_path_print(out, "%s", host);
  struct stat info;
  if (fstat(nearest->aside, &info) != 0 || info.st_nlink == 0) return ENOENT;
  glia_path_t now;
  GLIA_TRY_ERRNO(glia_path_print(now, "/proc/self/fd/%d", nearest->aside));
  GLIA_TRY_ERRNO(glia_path_read_link(now, now));
  const char *path = glia_path_below(now, glia_aside_folder());  // else it has left the overlay
  return glia_path_print(out, "%s%s", path ? path : now, rest);
}
