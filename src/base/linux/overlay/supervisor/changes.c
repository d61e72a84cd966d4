#include "base/linux/overlay/supervisor/changes.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/linux/overlay/supervisor/aside.h"
#include "base/linux/overlay/supervisor/listing.h"
#include "base/linux/overlay/supervisor/policy.h"
#include "base/linux/overlay/supervisor/renames.h"

static bool has_changes;

bool glia_changes_exist(void) {
  return has_changes;
}

// ---- Our own work inside a folder, which the run must not notice ----

typedef struct visit {
  glia_path_t folder;
  struct stat before;
} visit_t;

static int begin_visit(const char *path, visit_t *out) {
  GLIA_TRY_ERRNO(glia_aside_path(path, out->folder));
  GLIA_TRY_ERRNO(glia_errno_of(lstat(out->folder, &out->before)));
  return glia_errno_of(chmod(out->folder, out->before.st_mode | S_IRWXU));
}

static void copy_times(const char *path, const struct stat *from) {
  const struct timespec times[] = {from->st_atim, from->st_mtim};
  utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

static int end_visit(const visit_t *visit, int error) {
  chmod(visit->folder, visit->before.st_mode);
  copy_times(visit->folder, &visit->before);
  return error;
}

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *place) {
  (void)info, (void)type, (void)place;
  return remove(path);
}

// Only for our own records and drafts.
static int remove_all(const char *path) {
  return glia_errno_of(nftw(path, remove_one, 4, FTW_PHYS | FTW_DEPTH));
}

// ---- Bringing a real entry aside ----

static int copy_file(const glia_entry_t *entry, int64_t bytes, const char *draft) {
  int to = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (to < 0) return errno;
  int from = bytes > 0 ? open(entry->host, O_RDONLY | O_CLOEXEC) : -1;
  int error = bytes > 0 ? glia_errno_of(from) : 0;
  for (ssize_t sent = 1; !error && bytes > 0 && sent > 0; bytes -= sent) {
    sent = sendfile(to, from, NULL, (size_t)glia_min(bytes, 1 << 30));
    error = glia_errno_of(sent);
  }
  if (from >= 0) close(from);
  close(to);
  return error;
}

enum { AS_STAND_IN = -1 };

// A folder always becomes a shadow. Another entry becomes a copy of so many bytes, or a stand-in.
static int make_draft(const glia_entry_t *entry, int64_t bytes, const char *draft) {
  const struct stat *real = &entry->info;
  glia_path_t target;
  mode_t mode = real->st_mode;
  if (S_ISDIR(mode)) {
    GLIA_TRY_ERRNO(glia_errno_of(mkdir(draft, 0700)));
    GLIA_TRY_ERRNO(glia_aside_add_records(draft, entry->host));
  } else if (bytes == AS_STAND_IN) {
    GLIA_TRY_ERRNO(glia_path_print(target, GLIA_STAND_IN "%s", entry->host));
    return glia_errno_of(symlink(target, draft));
  } else if (S_ISLNK(mode)) {
    GLIA_TRY_ERRNO(glia_path_read_link(entry->host, target));
    GLIA_TRY_ERRNO(glia_errno_of(symlink(target, draft)));
  } else if (S_ISREG(mode)) {
    GLIA_TRY_ERRNO(copy_file(entry, glia_min(bytes, real->st_size), draft));
  } else {
    GLIA_TRY_ERRNO(glia_errno_of(mknod(draft, mode, real->st_rdev)));
  }
  // Only root keeps another's ownership. For other users the real entry has the say on access.
  if (lchown(draft, real->st_uid, real->st_gid) != 0 && real->st_uid != geteuid()) {
    mode |= S_ISDIR(mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  }
  if (!S_ISLNK(mode)) GLIA_TRY_ERRNO(glia_errno_of(chmod(draft, mode)));
  copy_times(draft, real);
  return 0;
}

static int hide(const glia_entry_t *folder, const char *name) {
  if (folder->kind != GLIA_ENTRY_MERGED) return 0;
  glia_path_t mark;
  GLIA_TRY_ERRNO(
      glia_path_print(mark, "%s%s/" GLIA_HIDDEN "/%s", glia_aside_folder(), folder->path, name));
  return symlink(".", mark) == 0 || errno == EEXIST ? 0 : errno;
}

// The folder lies aside already.
static int bring_aside(const glia_entry_t *folder, glia_entry_t *entry, int64_t bytes) {
  char name[NAME_MAX + 1];
  glia_path_t draft, aside;
  visit_t visit;
  (void)snprintf(name, sizeof name, "%s", glia_path_name(entry->path));
  GLIA_TRY_ERRNO(glia_aside_path(entry->path, aside));
  GLIA_TRY_ERRNO(
      glia_path_print(draft, "%s%s/" GLIA_RECORDS "-draft", glia_aside_folder(), folder->path));
  GLIA_TRY_ERRNO(begin_visit(folder->path, &visit));
  int error = make_draft(entry, bytes, draft);
  if (!error) error = glia_errno_of(rename(draft, aside));
  if (!error) error = hide(folder, name);
  if (error) (void)remove_all(draft);
  GLIA_TRY_ERRNO(end_visit(&visit, error));
  GLIA_TRY_ERRNO(glia_renames_refresh(entry->host, entry->path));
  return glia_tree_child(folder, name, entry);
}

// Finds the folder that holds `path`, and gives it and all above it a place aside.
static int bring_parent_aside(const char *path, glia_entry_t *out) {
  glia_tree_root(out);
  for (const char *rest = path;;) {
    char name[NAME_MAX + 1];
    GLIA_TRY_ERRNO(glia_path_next_name(&rest, name));
    if (!rest[0]) return 0;
    glia_entry_t folder = *out;
    GLIA_TRY_ERRNO(glia_tree_child(&folder, name, out));
    if (!S_ISDIR(out->info.st_mode) || out->kind == GLIA_ENTRY_PASSED) return ENOENT;
    if (out->kind == GLIA_ENTRY_REAL) GLIA_TRY_ERRNO(bring_aside(&folder, out, 0));
  }
}

// ---- Claims ----

// A cache may be made inside folders that only the run has. Those become real first, and the run's
// own become their shadows.
static int make_real_parents(const char *path) {
  glia_path_t parent;
  struct stat info;
  glia_path_parent(path, parent);
  if (lstat(parent, &info) == 0) return S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
  GLIA_TRY_ERRNO(make_real_parents(parent));
  glia_entry_t above;
  visit_t visit;
  GLIA_TRY_ERRNO(bring_parent_aside(parent, &above));
  GLIA_TRY_ERRNO(begin_visit(parent, &visit));
  int error = glia_errno_of(mkdir(parent, visit.before.st_mode));
  if (!error && above.kind == GLIA_ENTRY_MERGED && !above.differs) {
    error = hide(&above, glia_path_name(parent));
    if (!error) error = glia_aside_add_records(visit.folder, parent);
  }
  return end_visit(&visit, error);
}

// Whether a real entry that is made at `path` would be new, and the run would see it there.
static bool would_show(const char *path) {
  struct stat info;
  glia_entry_t folder;
  return lstat(path, &info) != 0 && bring_parent_aside(path, &folder) == 0 &&
         folder.kind == GLIA_ENTRY_MERGED && !folder.differs &&
         !glia_tree_hides(&folder, glia_path_name(path));
}

static bool may_pass(const glia_entry_t *folder, const char *path, mode_t mode) {
  struct stat info;
  bool is_renamed = folder->differs && folder->kind != GLIA_ENTRY_OWN;
  if (is_renamed || lstat(path, &info) == 0) return false;
  if (glia_policy_passes(path, mode)) return make_real_parents(path) == 0;
  return glia_policy_admits(path, mode) && make_real_parents(path) == 0 && would_show(path);
}

void glia_changes_finish_download(const glia_entry_t *from, glia_entry_t *to) {
  if (from->kind == GLIA_ENTRY_PASSED && glia_policy_is_unfinished_download(from->path) &&
      to->kind == GLIA_ENTRY_MISSING && would_show(to->path)) {
    to->kind = GLIA_ENTRY_PASSED;
  }
}

// The kernel checks the shadow, but that is always ours and never on a read-only file system.
static int check_writable(const glia_entry_t *folder) {
  struct stat real;
  if (folder->kind != GLIA_ENTRY_MERGED) return 0;
  if (faccessat(AT_FDCWD, folder->host, W_OK | X_OK, AT_EACCESS) == 0) return 0;
  int error = errno;
  return error == EACCES && lstat(folder->host, &real) == 0 && real.st_uid == geteuid() ? 0 : error;
}

int glia_changes_claim_name(glia_entry_t *entry, mode_t mode, glia_path_t out_target) {
  if (entry->kind == GLIA_ENTRY_PASSED) return glia_path_print(out_target, "%s", entry->host);
  if (strcmp(glia_path_name(entry->path), GLIA_RECORDS) == 0) return EPERM;
  glia_entry_t folder;
  GLIA_TRY_ERRNO(bring_parent_aside(entry->path, &folder));
  if (entry->kind == GLIA_ENTRY_MISSING && may_pass(&folder, entry->path, mode)) {
    entry->kind = GLIA_ENTRY_PASSED;
    return glia_path_print(out_target, "%s", entry->path);
  }
  // Since it was looked up, claiming a rename's other name may have given it a shadow, or another
  // rank may have made it for real.
  glia_path_t path;
  GLIA_TRY_ERRNO(glia_path_print(path, "%s", entry->path));
  GLIA_TRY_ERRNO(glia_tree_child(&folder, glia_path_name(path), entry));
  if (entry->kind == GLIA_ENTRY_PASSED) return glia_path_print(out_target, "%s", entry->host);
  GLIA_TRY_ERRNO(check_writable(&folder));
  if (entry->kind == GLIA_ENTRY_REAL) GLIA_TRY_ERRNO(bring_aside(&folder, entry, AS_STAND_IN));
  has_changes = true;
  return glia_aside_path(entry->path, out_target);
}

int glia_changes_claim_contents(glia_entry_t *entry, int64_t kept_bytes, glia_path_t out_target) {
  if (entry->kind == GLIA_ENTRY_PASSED) return glia_path_print(out_target, "%s", entry->host);
  if (entry->kind == GLIA_ENTRY_REAL) {
    glia_entry_t folder;
    GLIA_TRY_ERRNO(bring_parent_aside(entry->path, &folder));
    GLIA_TRY_ERRNO(bring_aside(&folder, entry, kept_bytes));
  }
  has_changes = true;
  return glia_aside_path(entry->path, out_target);
}

static int drop_records(glia_entry_t *entry) {
  glia_path_t records;
  visit_t visit;
  GLIA_TRY_ERRNO(glia_path_print(records, "%s%s/" GLIA_RECORDS, glia_aside_folder(), entry->path));
  GLIA_TRY_ERRNO(begin_visit(entry->path, &visit));
  GLIA_TRY_ERRNO(end_visit(&visit, remove_all(records)));
  entry->kind = GLIA_ENTRY_OWN;
  entry->differs = true;
  return glia_aside_path(entry->path, entry->host);
}

int glia_changes_copy_all(glia_entry_t *entry) {
  glia_path_t target;
  GLIA_TRY_ERRNO(glia_changes_claim_contents(entry, INT64_MAX, target));
  if (!S_ISDIR(entry->info.st_mode) || entry->kind == GLIA_ENTRY_PASSED) return 0;
  glia_listing_t listing = {0};
  int error = glia_listing_read(entry, &listing);
  for (int64_t i = GLIA_LISTING_DOTS; !error && i < listing.count; i++) {
    glia_entry_t child;
    error = glia_tree_child(entry, listing.items[i].d_name, &child);
    if (!error) error = child.kind == GLIA_ENTRY_PASSED ? EXDEV : glia_changes_copy_all(&child);
  }
  glia_free(listing.items);
  return error || entry->kind != GLIA_ENTRY_MERGED ? error : drop_records(entry);
}

int glia_changes_release_if_empty(glia_entry_t *entry) {
  if (entry->kind != GLIA_ENTRY_MERGED) return 0;
  glia_listing_t listing = {0};
  int error = glia_listing_read(entry, &listing);
  glia_free(listing.items);
  // Otherwise the records stay in it, and the kernel says that it is not empty.
  return error || listing.count > GLIA_LISTING_DOTS ? 0 : drop_records(entry);
}
