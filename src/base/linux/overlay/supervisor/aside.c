#include "base/linux/overlay/supervisor/aside.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OPEN_FOLDERS = 16 };

static glia_path_t root;

int glia_aside_create(const char *temporary) {
  GLIA_TRY_ERRNO(glia_path_join(root, temporary, "glia-dry-run-XXXXXX"));
  return mkdtemp(root) ? glia_aside_add_records(root, "/") : errno;
}

const char *glia_aside_folder(void) {
  return root;
}

int glia_aside_path(const char *path, glia_path_t out) {
  return glia_path_print(out, "%s%s", root, path);
}

int glia_aside_add_records(const char *folder, const char *origin) {
  glia_path_t path;
  GLIA_TRY_ERRNO(glia_path_join(path, folder, GLIA_RECORDS));
  GLIA_TRY_ERRNO(glia_errno_of(mkdir(path, 0700)));
  GLIA_TRY_ERRNO(glia_path_join(path, folder, GLIA_HIDDEN));
  GLIA_TRY_ERRNO(glia_errno_of(mkdir(path, 0700)));
  GLIA_TRY_ERRNO(glia_path_join(path, folder, GLIA_ORIGIN));
  return glia_errno_of(symlink(origin, path));
}

bool glia_aside_read_stand_in(const char *link, glia_path_t out_real) {
  glia_path_t target;
  const char *real =
      glia_path_read_link(link, target) == 0 ? glia_path_below(target, GLIA_STAND_IN) : NULL;
  return real && glia_path_print(out_real, "%s", real) == 0;
}

static bool is_the_runs_file(const char *path, const struct stat *info) {
  glia_path_t real;
  return !S_ISDIR(info->st_mode) && !strstr(path + strlen(root), "/" GLIA_RECORDS "/") &&
         !glia_aside_read_stand_in(path, real);
}

static int stop_at_file(const char *path, const struct stat *info, int type, struct FTW *place) {
  (void)place;
  return type == FTW_DNR || (type != FTW_NS && is_the_runs_file(path, info));
}

bool glia_aside_holds_files(void) {
  return nftw(root, stop_at_file, MOST_OPEN_FOLDERS, FTW_PHYS) != 0;
}

static int make_writable(const char *path, const struct stat *info, int type, struct FTW *place) {
  (void)place;
  if (type == FTW_D || type == FTW_DNR) chmod(path, (info->st_mode & 0777) | 0700);
  return 0;
}

static int remove_unless_kept(const char *path, const struct stat *info, int type,
                              struct FTW *place) {
  (void)place;
  if (type != FTW_NS && !is_the_runs_file(path, info)) (void)remove(path);  // a folder, if empty
  return 0;
}

void glia_aside_tidy(void) {
  nftw(root, make_writable, MOST_OPEN_FOLDERS, FTW_PHYS);
  nftw(root, remove_unless_kept, MOST_OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH);
}
