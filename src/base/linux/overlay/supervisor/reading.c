#include "base/linux/overlay/supervisor/reading.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/linux/overlay/supervisor/listing.h"
#include "base/linux/overlay/supervisor/renames.h"

// A merged folder keeps the real one's identity, since programs such as rm check that a folder is
// still the same. Its mode and times are the shadow's. One link means that the count is unknown.
static int stat_merged(glia_stopped_call_t *call, const glia_entry_t *folder) {
  const struct stat *shadow = &folder->info;
  const uint64_t *arguments = call->request.arguments;
  struct stat real;
  GLIA_TRY_ERRNO(glia_errno_of(lstat(folder->host, &real)));
  if (real.st_uid == geteuid() || geteuid() == 0) {
    real.st_mode = shadow->st_mode, real.st_uid = shadow->st_uid, real.st_gid = shadow->st_gid;
  }
  real.st_mtim = shadow->st_mtim;
  real.st_nlink = 1;
  if (call->row->kind == GLIA_SYSCALL_STAT) {
    uint64_t address = arguments[call->row->first.path + 1];
    GLIA_TRY_ERRNO(glia_thread_write(call->thread, address, &real, sizeof real));
    return glia_call_answer(call, 0);
  }
  struct statx all;
  GLIA_TRY_ERRNO(glia_errno_of(statx(AT_FDCWD, folder->host, 0, arguments[4], &all)));
  all.stx_mode = real.st_mode, all.stx_uid = real.st_uid, all.stx_gid = real.st_gid;
  all.stx_mtime.tv_sec = real.st_mtim.tv_sec, all.stx_mtime.tv_nsec = real.st_mtim.tv_nsec;
  all.stx_nlink = real.st_nlink;
  GLIA_TRY_ERRNO(glia_thread_write(call->thread, arguments[5], &all, sizeof all));
  return glia_call_answer(call, 0);
}

// A link in /proc shows the kernel's path of an open file.
static int read_proc_link(glia_stopped_call_t *call, const glia_entry_t *link) {
  glia_path_t shown, path;
  if (glia_path_read_link(link->host, shown) != 0 || glia_renames_path_of(shown, path) != 0 ||
      strcmp(shown, path) == 0) {
    return 0;
  }
  const uint64_t *buffer = &call->request.arguments[call->row->first.path + 1];
  if ((int)buffer[1] <= 0) return EINVAL;
  int64_t bytes = glia_min((int64_t)strlen(path), (int)buffer[1]);
  GLIA_TRY_ERRNO(glia_thread_write(call->thread, buffer[0], path, bytes));
  return glia_call_answer(call, bytes);
}

int glia_reading_redirect(glia_stopped_call_t *call, glia_follow_t follow, bool may_be_empty) {
  glia_syscall_kind_t kind = call->row->kind;
  glia_lookup_t lookup;
  const glia_entry_t *entry = &lookup.entry;
  int error = glia_call_look_up(call, call->row->first, follow, may_be_empty, &lookup);
  if (!error && !entry->info.st_mode) error = ENOENT;
  if (error) return lookup.differs ? error : 0;
  if ((kind == GLIA_SYSCALL_STAT || kind == GLIA_SYSCALL_STATX) &&
      entry->kind == GLIA_ENTRY_MERGED && strcmp(entry->path, "/") != 0) {
    return stat_merged(call, entry);
  }
  if (kind == GLIA_SYSCALL_READLINK && glia_path_below(entry->path, "/proc")) {
    return read_proc_link(call, entry);
  }
  return glia_call_redirect(call, call->row->first.path, &lookup, entry->host);
}

int glia_reading_inspect(glia_stopped_call_t *call) {
  glia_invocation_t *request = &call->request;
  if (request->number == SYS_faccessat && (int)request->arguments[1] == GLIA_PROBE_FOLDER) {
    return glia_call_replace(call, 2, "/", 2);
  }
  // With an empty path these calls use the descriptor alone, which is right as it is.
  bool follows = !call->row->no_follow && !(glia_call_flags(call) & AT_SYMLINK_NOFOLLOW);
  return glia_reading_redirect(call, follows ? GLIA_FOLLOW_ALWAYS : GLIA_FOLLOW_IF_SLASH, false);
}

int glia_reading_getcwd(glia_stopped_call_t *call) {
  glia_lookup_t lookup;
  int error = glia_tree_look_up(call->thread, AT_FDCWD, "", GLIA_FOLLOW_ALWAYS, &lookup);
  if (!lookup.differs) return 0;
  if (error || !lookup.entry.info.st_mode) return error ? error : ENOENT;
  size_t bytes = strlen(lookup.entry.path) + 1;
  if (bytes > call->request.arguments[2]) return ERANGE;
  GLIA_TRY_ERRNO(
      glia_thread_write(call->thread, call->request.arguments[1], lookup.entry.path, bytes));
  return glia_call_answer(call, (int64_t)bytes);
}

int glia_reading_list(glia_stopped_call_t *call) {
  static char buffer[1 << 16];
  uint64_t *arguments = call->request.arguments;
  int descriptor = (int)arguments[1];
  glia_lookup_t lookup;
  int error = glia_tree_look_up(call->thread, descriptor, "", GLIA_FOLLOW_ALWAYS, &lookup);
  bool exists = !error && lookup.entry.info.st_mode;
  if (exists ? !S_ISDIR(lookup.entry.info.st_mode) : !lookup.differs) return 0;
  int64_t position = glia_thread_file_position(call->thread, descriptor);
  int64_t bytes = glia_min((unsigned)arguments[3], sizeof buffer);
  error = glia_listing_continue(exists ? &lookup.entry : NULL, &position, buffer, &bytes);
  if (error) return error == EOPNOTSUPP ? 0 : error;
  if (bytes == 0) return glia_call_answer(call, 0);
  GLIA_TRY_ERRNO(glia_thread_write(call->thread, arguments[2], buffer, bytes));
  call->request = (glia_invocation_t){SYS_lseek, {0, descriptor, position, SEEK_SET}};
  call->has_result = true;
  call->result = bytes;
  return 0;
}
