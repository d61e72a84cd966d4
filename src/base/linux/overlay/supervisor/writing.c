#include "base/linux/overlay/supervisor/writing.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/linux/overlay/supervisor/changes.h"
#include "base/linux/overlay/supervisor/policy.h"
#include "base/linux/overlay/supervisor/reading.h"
#include "base/linux/overlay/supervisor/renames.h"

static int look_up_existing(const glia_stopped_call_t *call, glia_follow_t follow,
                            bool may_be_empty, glia_lookup_t *out) {
  GLIA_TRY_ERRNO(glia_call_look_up(call, call->row->first, follow, may_be_empty, out));
  return out->entry.info.st_mode ? 0 : ENOENT;
}

// A copy would be ours to write, so the real file's permissions are checked here.
static int check_writable(const glia_entry_t *entry) {
  bool is_real = entry->kind == GLIA_ENTRY_REAL || entry->kind == GLIA_ENTRY_MERGED;
  return is_real ? glia_errno_of(faccessat(AT_FDCWD, entry->host, W_OK, AT_EACCESS)) : 0;
}

// ---- Contents ----

// Saving over a downloaded model writes through a link into the Hub's cache. The blob is then taken
// for a real file in the place of that link, so that a copy replaces the link.
static int claim_bytes(const glia_stopped_call_t *call, glia_entry_t *entry, int64_t kept_bytes,
                       glia_path_t out_target) {
  if (entry->kind == GLIA_ENTRY_PASSED && glia_policy_is_blob(entry->path)) {
    glia_lookup_t link;
    GLIA_TRY_ERRNO(look_up_existing(call, GLIA_FOLLOW_NEVER, false, &link));
    if (link.entry.kind != GLIA_ENTRY_PASSED) {
      entry->kind = GLIA_ENTRY_REAL;
      GLIA_TRY_ERRNO(glia_path_print(entry->path, "%s", link.entry.path));
    }
  }
  GLIA_TRY_ERRNO(check_writable(entry));
  return glia_changes_claim_contents(entry, kept_bytes, out_target);
}

static int open_existing(glia_stopped_call_t *call, glia_lookup_t *lookup, int flags,
                         glia_path_t out_target) {
  glia_entry_t *entry = &lookup->entry;
  mode_t mode = entry->info.st_mode;
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    if (!S_ISDIR(mode)) return ENOTDIR;
    GLIA_TRY_ERRNO(check_writable(entry));
    return glia_changes_claim_contents(entry, 0, out_target);
  }
  if ((flags & O_CREAT) && (flags & O_EXCL)) return EEXIST;
  if (S_ISDIR(mode)) return EISDIR;
  if (flags & O_DIRECTORY) return ENOTDIR;
  if (S_ISLNK(mode)) return ELOOP;
  if (S_ISREG(mode) && (flags & (O_ACCMODE | O_TRUNC))) {
    return claim_bytes(call, entry, flags & O_TRUNC ? 0 : INT64_MAX, out_target);
  }
  // A device, a pipe, or a file that is only read. Should it vanish, none must be made there.
  if (call->row->flags) call->request.arguments[call->row->flags] &= ~(uint64_t)O_CREAT;
  return glia_path_print(out_target, "%s", entry->host);
}

int glia_writing_open(glia_stopped_call_t *call) {
  const glia_syscall_t *row = call->row;
  int flags = row->flags ? glia_call_flags(call) : O_CREAT | O_WRONLY | O_TRUNC;
  glia_follow_t follow = flags & O_NOFOLLOW ? GLIA_FOLLOW_IF_SLASH : GLIA_FOLLOW_ALWAYS;
  if ((flags & O_PATH) || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC))) {
    return glia_reading_redirect(call, follow, false);
  }
  glia_lookup_t lookup;
  glia_path_t target;
  if (flags & O_CREAT) {
    GLIA_TRY_ERRNO(glia_call_look_up(call, row->first, GLIA_FOLLOW_NEVER, false, &lookup));
    if (strcmp(lookup.ending, "/") == 0) return EISDIR;
  }
  if (!(flags & O_CREAT) || (S_ISLNK(lookup.entry.info.st_mode) && !(flags & O_EXCL))) {
    GLIA_TRY_ERRNO(glia_call_look_up(call, row->first, follow, false, &lookup));
  }
  if (lookup.entry.info.st_mode) {
    GLIA_TRY_ERRNO(open_existing(call, &lookup, flags, target));
  } else if (flags & O_CREAT) {
    mode_t mode = call->request.arguments[(row->flags ? row->flags : row->first.path) + 1] & 0777;
    GLIA_TRY_ERRNO(glia_changes_claim_name(&lookup.entry, S_IFREG | mode, target));
  } else {
    return ENOENT;
  }
  return glia_call_redirect(call, row->first.path, &lookup, target);
}

int glia_writing_truncate(glia_stopped_call_t *call) {
  int64_t length = (int64_t)call->request.arguments[2];
  glia_lookup_t lookup;
  glia_path_t target;
  GLIA_TRY_ERRNO(look_up_existing(call, GLIA_FOLLOW_ALWAYS, false, &lookup));
  if (S_ISDIR(lookup.entry.info.st_mode)) return EISDIR;
  if (!S_ISREG(lookup.entry.info.st_mode) || length < 0) return EINVAL;
  GLIA_TRY_ERRNO(claim_bytes(call, &lookup.entry, length, target));
  return glia_call_redirect(call, 1, &lookup, target);
}

// Turns fchmod into fchmodat, and so on.
static int name_by_path(glia_stopped_call_t *call) {
  const uint64_t *old = call->request.arguments;
  const glia_syscall_t *row = glia_syscall_find(call->row->by_path);
  call->request.number = row->number;
  if (row->first.folder) {
    call->request = (glia_invocation_t){row->number, {0, (uint64_t)AT_FDCWD, 0, old[2], old[3]}};
  }
  return row->first.path;
}

int glia_writing_attributes(glia_stopped_call_t *call) {
  const glia_syscall_t *row = call->row;
  int flags = glia_call_flags(call);
  bool follows = !row->no_follow && !(flags & AT_SYMLINK_NOFOLLOW);
  bool by_descriptor =
      (row->first.folder && !call->request.arguments[row->first.path]) || (flags & AT_EMPTY_PATH);
  glia_lookup_t lookup;
  glia_entry_t *entry = &lookup.entry;
  glia_path_t target;
  GLIA_TRY_ERRNO(look_up_existing(call, follows ? GLIA_FOLLOW_ALWAYS : GLIA_FOLLOW_IF_SLASH,
                                  by_descriptor, &lookup));
  if (entry->kind == GLIA_ENTRY_PASSED && !lookup.differs) return 0;
  bool is_owner = geteuid() == 0 || geteuid() == entry->info.st_uid;
  if (!is_owner && check_writable(entry) != 0) return EPERM;
  GLIA_TRY_ERRNO(glia_changes_claim_contents(entry, INT64_MAX, target));
  // A descriptor may be that of a link, which must not be followed to a real file.
  if (S_ISLNK(entry->info.st_mode) && !row->no_follow) {
    if (!row->flags) return EBADF;
    call->request.arguments[row->flags] |= AT_SYMLINK_NOFOLLOW;
  }
  int argument = row->by_path ? name_by_path(call) : row->first.path;
  return glia_call_replace(call, argument, target, strlen(target) + 1);
}

// ---- Names ----

static int claim_new_name(glia_stopped_call_t *call, glia_path_arguments_t where, mode_t mode,
                          glia_lookup_t *out) {
  glia_path_t target;
  GLIA_TRY_ERRNO(glia_call_look_up(call, where, GLIA_FOLLOW_NEVER, false, out));
  if (out->entry.info.st_mode) return EEXIST;
  GLIA_TRY_ERRNO(glia_changes_claim_name(&out->entry, mode, target));
  return glia_call_redirect(call, where.path, out, target);
}

int glia_writing_create(glia_stopped_call_t *call) {
  glia_path_arguments_t where = call->row->first;
  mode_t mode = call->row->kind == GLIA_SYSCALL_SYMLINK ? S_IFLNK | 0777 : S_IFREG | 0666;
  if (call->row->kind == GLIA_SYSCALL_MKDIR) {
    mode = S_IFDIR | (call->request.arguments[where.path + 1] & 0777);
  }
  glia_lookup_t lookup;
  return claim_new_name(call, where, mode, &lookup);
}

int glia_writing_remove(glia_stopped_call_t *call) {
  glia_lookup_t lookup;
  glia_path_t target;
  GLIA_TRY_ERRNO(look_up_existing(call, GLIA_FOLLOW_NEVER, false, &lookup));
  if (strcmp(lookup.entry.path, "/") == 0) return EBUSY;
  GLIA_TRY_ERRNO(glia_changes_claim_name(&lookup.entry, 0, target));
  GLIA_TRY_ERRNO(glia_changes_release_if_empty(&lookup.entry));
  return glia_call_redirect(call, call->row->first.path, &lookup, target);
}

// What is renamed into a place that passes leaves the overlay, so it must be whole.
static int prepare_move(glia_entry_t *moved, const glia_entry_t *place) {
  if (moved->kind == GLIA_ENTRY_PASSED) return 0;
  if (moved->kind != GLIA_ENTRY_OWN) {
    GLIA_TRY_ERRNO(glia_renames_follow(moved->host, moved->path, S_ISDIR(moved->info.st_mode)));
  }
  return place->kind == GLIA_ENTRY_PASSED ? glia_changes_copy_all(moved) : 0;
}

int glia_writing_rename(glia_stopped_call_t *call) {
  const glia_syscall_t *row = call->row;
  glia_lookup_t from, to;
  glia_path_t source, target;
  GLIA_TRY_ERRNO(glia_call_look_up(call, row->first, GLIA_FOLLOW_NEVER, false, &from));
  GLIA_TRY_ERRNO(glia_call_look_up(call, row->second, GLIA_FOLLOW_NEVER, false, &to));
  if (strcmp(from.ending, "/.") == 0 || strcmp(to.ending, "/.") == 0) return EBUSY;
  if (!from.entry.info.st_mode) return ENOENT;
  GLIA_TRY_ERRNO(glia_changes_claim_name(&from.entry, 0, source));
  glia_changes_finish_download(&from.entry, &to.entry);
  // A private draft that is given its final name is no temporary file any more.
  mode_t mode = S_ISREG(from.entry.info.st_mode) ? S_IFREG | 0666 : 0;
  GLIA_TRY_ERRNO(glia_changes_claim_name(&to.entry, mode, target));
  GLIA_TRY_ERRNO(prepare_move(&from.entry, &to.entry));
  if (glia_call_flags(call) & RENAME_EXCHANGE) {
    if (to.entry.info.st_mode) GLIA_TRY_ERRNO(prepare_move(&to.entry, &from.entry));
  } else {
    GLIA_TRY_ERRNO(glia_changes_release_if_empty(&to.entry));
  }
  GLIA_TRY_ERRNO(glia_call_redirect(call, row->first.path, &from, source));
  return glia_call_redirect(call, row->second.path, &to, target);
}

int glia_writing_link(glia_stopped_call_t *call) {
  const glia_syscall_t *row = call->row;
  int flags = glia_call_flags(call);
  glia_lookup_t from, to;
  glia_path_t source;
  GLIA_TRY_ERRNO(
      look_up_existing(call, flags & AT_SYMLINK_FOLLOW ? GLIA_FOLLOW_ALWAYS : GLIA_FOLLOW_IF_SLASH,
                       flags & AT_EMPTY_PATH, &from));
  GLIA_TRY_ERRNO(
      claim_new_name(call, row->second, S_IFREG | (from.entry.info.st_mode & 0777), &to));
  if (S_ISDIR(from.entry.info.st_mode)) return to.ending[0] ? ENOENT : EPERM;
  GLIA_TRY_ERRNO(glia_changes_claim_contents(&from.entry, INT64_MAX, source));
  if (row->flags && S_ISLNK(from.entry.info.st_mode)) call->request.arguments[row->flags] = 0;
  return glia_call_redirect(call, row->first.path, &from, source);
}

int glia_writing_socket(glia_stopped_call_t *call) {
  enum { PATH_OFFSET = offsetof(struct sockaddr_un, sun_path) };
  uint64_t *arguments = call->request.arguments;
  struct sockaddr_un address = {0};
  socklen_t bytes = (socklen_t)arguments[3];
  if (bytes <= PATH_OFFSET || bytes > sizeof address) return 0;
  bool binds = call->row->kind == GLIA_SYSCALL_BIND;
  int error = glia_thread_read(call->thread, arguments[2], &address, bytes);
  if (error) return binds ? error : 0;
  if (address.sun_family != AF_UNIX || !address.sun_path[0]) return 0;

  glia_lookup_t lookup;
  glia_path_t path;
  GLIA_TRY_ERRNO(glia_path_print(path, "%.*s", (int)sizeof address.sun_path, address.sun_path));
  GLIA_TRY_ERRNO(glia_tree_look_up(call->thread, AT_FDCWD, path,
                                   binds ? GLIA_FOLLOW_NEVER : GLIA_FOLLOW_ALWAYS, &lookup));
  if (binds == (lookup.entry.info.st_mode != 0)) return binds ? EADDRINUSE : ENOENT;
  GLIA_TRY_ERRNO(binds ? glia_changes_claim_name(&lookup.entry, S_IFSOCK | 0777, path)
                       : glia_path_print(path, "%s", lookup.entry.host));
  if (!lookup.differs && strcmp(path, lookup.entry.path) == 0) return 0;
  if (strlen(path) >= sizeof address.sun_path) return ENAMETOOLONG;
  memcpy(address.sun_path, path, strlen(path) + 1);
  arguments[3] = PATH_OFFSET + strlen(path) + 1;
  return glia_call_replace(call, 2, &address, sizeof address);
}
