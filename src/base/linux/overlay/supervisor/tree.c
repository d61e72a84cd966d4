#include "base/linux/overlay/supervisor/tree.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/linux/overlay/supervisor/aside.h"
#include "base/linux/overlay/supervisor/policy.h"
#include "base/linux/overlay/supervisor/renames.h"

enum { MOST_LINKS = 40 };  // as in the kernel

// ---- One name ----

static int stat_if_there(const char *path, struct stat *out) {
  if (lstat(path, out) == 0) return 0;
  out->st_mode = 0;
  return errno == ENOENT ? 0 : errno;
}

void glia_tree_root(glia_entry_t *out) {
  out->kind = GLIA_ENTRY_MERGED;
  out->differs = false;
  memcpy(out->path, "/", 2);
  memcpy(out->host, "/", 2);
  out->info = (struct stat){.st_mode = S_IFDIR};
}

// Leaves the entry missing if nothing lies aside for it.
static int find_aside(glia_entry_t *entry) {
  glia_path_t aside, origin;
  GLIA_TRY_ERRNO(glia_aside_path(entry->path, aside));
  GLIA_TRY_ERRNO(stat_if_there(aside, &entry->info));
  if (!entry->info.st_mode) return 0;
  if (S_ISDIR(entry->info.st_mode) && glia_path_join(origin, aside, GLIA_ORIGIN) == 0 &&
      glia_path_read_link(origin, entry->host) == 0) {
    entry->kind = GLIA_ENTRY_MERGED;
  } else if (S_ISLNK(entry->info.st_mode) && glia_aside_read_stand_in(aside, entry->host)) {
    entry->kind = GLIA_ENTRY_REAL;
    return glia_errno_of(lstat(entry->host, &entry->info));
  } else {
    entry->kind = GLIA_ENTRY_OWN;
    return glia_path_print(entry->host, "%s", aside);
  }
  return 0;
}

bool glia_tree_hides(const glia_entry_t *folder, const char *name) {
  glia_path_t mark;
  return folder->kind == GLIA_ENTRY_MERGED &&
         glia_path_print(mark, "%s%s/" GLIA_HIDDEN "/%s", glia_aside_folder(), folder->path,
                         name) == 0 &&
         access(mark, F_OK) == 0;
}

static int find_real(const glia_entry_t *folder, const char *name, glia_entry_t *entry) {
  if (folder->kind == GLIA_ENTRY_OWN) {  // a cache that is made in a new folder is real, though
    struct stat info;
    if (lstat(entry->path, &info) != 0 || !glia_policy_passes(entry->path, info.st_mode)) return 0;
    entry->kind = GLIA_ENTRY_PASSED;
    entry->info = info;
    return glia_path_print(entry->host, "%s", entry->path);
  }
  GLIA_TRY_ERRNO(glia_path_join(entry->host, folder->host, name));
  GLIA_TRY_ERRNO(stat_if_there(entry->host, &entry->info));
  if (entry->info.st_mode) entry->kind = GLIA_ENTRY_REAL;
  if (folder->kind == GLIA_ENTRY_PASSED || (entry->info.st_mode && !folder->differs &&
                                            glia_policy_passes(entry->path, entry->info.st_mode))) {
    entry->kind = GLIA_ENTRY_PASSED;
  }
  return 0;
}

int glia_tree_child(const glia_entry_t *folder, const char *name, glia_entry_t *out) {
  out->kind = GLIA_ENTRY_MISSING;
  out->info.st_mode = 0;
  out->host[0] = '\0';
  out->differs = true;
  GLIA_TRY_ERRNO(glia_path_join(out->path, folder->path, name));
  if (strcmp(name, GLIA_RECORDS) == 0 || strcmp(out->path, glia_aside_folder()) == 0) return 0;
  if (folder->kind == GLIA_ENTRY_MERGED || folder->kind == GLIA_ENTRY_OWN) {
    GLIA_TRY_ERRNO(find_aside(out));
  }
  if (out->kind == GLIA_ENTRY_MISSING && !glia_tree_hides(folder, name)) {
    GLIA_TRY_ERRNO(find_real(folder, name, out));
  }
  out->differs = strcmp(out->host, out->path) != 0;
  return 0;
}

// ---- A whole path ----

typedef struct walk {
  pid_t thread;
  glia_path_t path;  // absolute. The walk starts again whenever a link or ".." changes it
  int links;
  glia_lookup_t *lookup;
} walk_t;

// /proc/PID/fd/N and its kin lead to an open file, and not to the path that they show. Only one
// that could be a protected file is followed by its path. For any other, `out_target` is left
// empty, and the entry becomes the link, which the kernel will follow.
static int follow_open_file(glia_lookup_t *lookup, const char *link, glia_path_t out_target) {
  glia_entry_t *entry = &lookup->entry;
  struct stat of_link;
  glia_path_t shown;
  GLIA_TRY_ERRNO(glia_path_read_link(link, shown));
  GLIA_TRY_ERRNO(glia_errno_of(lstat(link, &of_link)));
  GLIA_TRY_ERRNO(glia_errno_of(stat(link, &entry->info)));
  bool is_open_for_writing = (of_link.st_mode & 0277) == 0200;
  if (shown[0] != '/' || entry->info.st_nlink == 0 || is_open_for_writing) {
    entry->kind = GLIA_ENTRY_PASSED;
    entry->differs = false;
    GLIA_TRY_ERRNO(glia_path_print(entry->path, "%s", link));
    return glia_path_print(entry->host, "%s", link);
  }
  int error = glia_renames_path_of(shown, out_target);
  lookup->differs |= error || strcmp(shown, out_target) != 0;
  return error;
}

static int read_link(walk_t *walk, glia_path_t out_target) {
  const glia_entry_t *link = &walk->lookup->entry;
  if (strcmp(link->path, "/proc/self") == 0 || strcmp(link->path, "/proc/thread-self") == 0) {
    return glia_path_print(out_target, "%d", (int)walk->thread);  // /proc/TID exists too
  }
  GLIA_TRY_ERRNO(glia_path_read_link(link->host, out_target));
  bool names_open_file = out_target[0] == '/' || strchr(out_target, ':');  // as in "pipe:[7]"
  if (!names_open_file || !glia_path_below(link->path, "/proc")) return 0;
  out_target[0] = '\0';
  return follow_open_file(walk->lookup, link->host, out_target);
}

static const char *ending_of(const char *name, const char *rest) {
  if (strcmp(name, ".") == 0) return "/.";
  return rest[0] ? "/" : "";
}

// Returns EAGAIN if it has changed `walk->path`.
static int walk_once(walk_t *walk, glia_follow_t follow) {
  glia_entry_t *entry = &walk->lookup->entry, folder;
  glia_tree_root(entry);
  walk->lookup->ending = "/.";
  for (const char *rest = walk->path;;) {
    char name[NAME_MAX + 1];
    GLIA_TRY_ERRNO(glia_path_next_name(&rest, name));
    if (!name[0]) return 0;
    if (!S_ISDIR(entry->info.st_mode)) return entry->info.st_mode ? ENOTDIR : ENOENT;
    bool is_last = !rest[strspn(rest, "/")];
    walk->lookup->ending = ending_of(name, rest);
    if (strcmp(name, ".") == 0) continue;
    if (strcmp(name, "..") == 0) {
      glia_path_parent(entry->path, entry->path);
      GLIA_TRY_ERRNO(glia_path_print(walk->path, "%s/.%s", entry->path, rest));
      return EAGAIN;
    }
    folder = *entry;
    int error = glia_tree_child(&folder, name, entry);
    walk->lookup->differs |= error ? folder.differs : entry->differs;
    GLIA_TRY_ERRNO(error);
    bool follows =
        !is_last || follow == GLIA_FOLLOW_ALWAYS || (follow == GLIA_FOLLOW_IF_SLASH && rest[0]);
    if (!S_ISLNK(entry->info.st_mode) || !follows) continue;

    glia_path_t target = "";
    GLIA_TRY_ERRNO(read_link(walk, target));
    if (!target[0]) return is_last ? 0 : ENOENT;
    if (++walk->links > MOST_LINKS) return ELOOP;
    GLIA_TRY_ERRNO(
        glia_path_print(walk->path, "%s/%s%s", target[0] == '/' ? "" : folder.path, target, rest));
    return EAGAIN;
  }
}

// Leaves `walk->path` empty if the lookup is complete already.
static int start_walk(walk_t *walk, int folder, const char *path) {
  if (path[0] == '/') {
    // A script's interpreter is given the script's path aside.
    const char *rest = glia_path_below(path, glia_aside_folder());
    walk->lookup->differs = rest && rest[0];
    return glia_path_print(walk->path, "%s", walk->lookup->differs ? rest : path);
  }
  glia_path_t link;
  GLIA_TRY_ERRNO(folder == AT_FDCWD
                     ? glia_path_print(link, "/proc/%d/cwd", (int)walk->thread)
                     : glia_path_print(link, "/proc/%d/fd/%d", (int)walk->thread, folder));
  int error = follow_open_file(walk->lookup, link, walk->path);
  if (error) return error == ENOENT && !walk->lookup->differs ? EBADF : error;
  if (!path[0]) return 0;
  return walk->path[0] ? glia_path_join(walk->path, walk->path, path) : ENOENT;
}

int glia_tree_look_up(pid_t thread, int folder, const char *path, glia_follow_t follow,
                      glia_lookup_t *out) {
  walk_t walk = {.thread = thread, .lookup = out};
  out->differs = false;
  out->ending = "";
  GLIA_TRY_ERRNO(start_walk(&walk, folder, path));
  if (!walk.path[0]) return 0;
  int error;
  do {
    error = walk_once(&walk, path[0] ? follow : GLIA_FOLLOW_NEVER);
  } while (error == EAGAIN);
  mode_t mode = out->entry.info.st_mode;
  bool must_be_folder = follow != GLIA_FOLLOW_NEVER && out->ending[0];
  return !error && must_be_folder && mode && !S_ISDIR(mode) ? ENOTDIR : error;
}
