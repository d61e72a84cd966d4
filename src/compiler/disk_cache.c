#include "compiler/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/build_id.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/settings.h"

#define DEFAULT_ROOT "/tmp/neff_cache"

enum { NAME_BYTES = 64, DEFAULT_MEGABYTES = 256, SECONDS_UNTIL_ABANDONED = 600 };

glia_status_t glia_disk_cache_configure(glia_disk_cache_t *cache) {
  bool disabled = false, also_disabled = false;
  int64_t megabytes = DEFAULT_MEGABYTES;
  GLIA_TRY(glia_setting_flag("TORCH_NEURONX_NEFF_DISABLE_CACHE", &disabled));
  GLIA_TRY(glia_setting_flag("TORCH_NEURONX_DISABLE_NEFF_CACHE", &also_disabled));
  GLIA_TRY(glia_setting_integer("GLIA_CACHE_MAX_MB", 1, 1 << 20, &megabytes));
  cache->enabled = !disabled && !also_disabled;
  cache->max_bytes = megabytes << 20;
  const char *root = glia_setting("TORCH_NEURONX_NEFF_CACHE_DIR");
  if (snprintf(cache->folder, sizeof cache->folder, "%s/glia-%u", root ? root : DEFAULT_ROOT,
               (unsigned)geteuid()) >= (int)sizeof cache->folder) {
    return glia_fail(GLIA_INVALID, "TORCH_NEURONX_NEFF_CACHE_DIR is longer than a path can be");
  }
  return GLIA_OK;
}

static void warn_once(const glia_disk_cache_t *cache, const char *cause) {
  static atomic_bool warned;
  if (atomic_exchange(&warned, true)) return;
  glia_warn(
      "compiled graphs cannot be saved in %s (%s), so the next run will compile them again. "
      "TORCH_NEURONX_NEFF_CACHE_DIR chooses another folder.",
      cache->folder, cause);
}

// Failures show when the folder is opened.
static void make_folder(const glia_disk_cache_t *cache) {
  char path[PATH_MAX];
  memcpy(path, cache->folder, sizeof path);
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    // Every user of the machine shares the default, like /tmp itself.
    if (mkdir(path, 0777) == 0 && strcmp(path, DEFAULT_ROOT) == 0) chmod(path, 01777);
    *slash = '/';
  }
  mkdir(path, 0700);
}

// A descriptor, or -1 with errno set. Programs that another user could have planted are not run.
static int open_folder(const glia_disk_cache_t *cache) {
  int folder = open(cache->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  struct stat info;
  if (folder < 0 || (fstat(folder, &info) == 0 && info.st_uid == geteuid() &&
                     !(info.st_mode & (S_IWGRP | S_IWOTH)))) {
    return folder;
  }
  close(folder);
  errno = EPERM;
  return -1;
}

static void name_entry(char name[NAME_BYTES], const glia_words_t *key) {
  uint64_t hash = glia_hash_mix(glia_hash_words(key->items, key->count), glia_build_id());
  (void)snprintf(name, NAME_BYTES, "%016" PRIx64 ".glia", hash);
}

// ---- Reading ----

static glia_status_t read_open_file(int file, glia_words_t *words) {
  struct stat info;
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) {
    return glia_fail(GLIA_INVALID, "it is not a regular file");
  }
  if (info.st_size > GLIA_MAX_PROGRAM_FILE_BYTES) {
    return glia_fail(GLIA_INVALID, "it is larger than a program can be, which is %d MiB",
                     GLIA_MAX_PROGRAM_FILE_BYTES >> 20);
  }
  int64_t count = glia_ceil_div(info.st_size, sizeof(int64_t));
  if (!GLIA_RESERVE(*words, count + 1) || !words->items) return GLIA_OUT_OF_MEMORY;
  // A ragged end is damage: count a word more than the header can claim.
  words->items[count] = words->items[glia_max(count - 1, 0)] = 0;
  for (int64_t done = 0; done < info.st_size;) {
    ssize_t got = read(file, (char *)words->items + done, (size_t)(info.st_size - done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return glia_fail(GLIA_SYSTEM, "%s", got ? strerror(errno) : "it is cut short");
    done += got;
  }
  words->count = count + (info.st_size % (int64_t)sizeof(int64_t) != 0);
  return GLIA_OK;
}

static glia_status_t read_program(int folder, const char *name, glia_words_t *words,
                                  glia_program_t *program, glia_program_label_t *label) {
  *program = (glia_program_t){0};
  int file = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return glia_fail(GLIA_SYSTEM, "%s", strerror(errno));
  glia_status_t status = read_open_file(file, words);
  close(file);
  return status == GLIA_OK ? glia_program_read(words->items, words->count, program, label) : status;
}

bool glia_disk_cache_load(const glia_disk_cache_t *cache, const glia_words_t *key,
                          glia_program_t *program) {
  *program = (glia_program_t){0};
  int folder = cache->enabled ? open_folder(cache) : -1;
  if (folder < 0) return false;
  char name[NAME_BYTES];
  name_entry(name, key);
  glia_words_t words = {0};
  glia_program_label_t label;
  bool hit = read_program(folder, name, &words, program, &label) == GLIA_OK &&
             label.build == glia_build_id() && label.key_count == key->count &&
             memcmp(label.key, key->items, (size_t)key->count * sizeof *key->items) == 0;
  if (hit) {
    utimensat(folder, name, NULL, 0);  // its time says when it was last used
  } else {
    glia_program_release(program);
  }
  glia_free(words.items);
  close(folder);
  return hit;
}

glia_status_t glia_disk_cache_inspect(const char *path, glia_program_t *program,
                                      bool *out_same_build) {
  glia_words_t words = {0};
  glia_program_label_t label = {0};
  glia_status_t status = read_program(AT_FDCWD, path, &words, program, &label);
  glia_free(words.items);
  *out_same_build = label.build == glia_build_id();
  return status == GLIA_OK ? status : glia_fail(status, "%s: %s", path, glia_message());
}

// ---- Writing ----

// Returns 0 or an errno.
static int write_entry(int folder, const char *name, const glia_words_t *words) {
  int64_t bytes = words->count * (int64_t)sizeof *words->items;
  // Writing past `ulimit -f` would raise a signal that ends the process.
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur) return EFBIG;
  char aside[NAME_BYTES];
  (void)snprintf(aside, sizeof aside, "%d-%" PRId64 ".part", (int)getpid(), glia_clock_ns());
  int file = openat(folder, aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return errno;
  int error = 0;
  for (int64_t done = 0; done < bytes && !error;) {
    ssize_t put = write(file, (const char *)words->items + done, (size_t)(bytes - done));
    if (put < 0 && errno != EINTR) error = errno;
    done += glia_max(put, 0);
  }
  if (close(file) != 0 && !error) error = errno;
  if (!error && renameat(folder, aside, folder, name) != 0) error = errno;
  if (error) unlinkat(folder, aside, 0);
  return error;
}

typedef struct entry {
  char name[NAME_BYTES];
  int64_t used, bytes;
} entry_t;

static int most_recent_first(const void *a, const void *b) {
  int64_t x = ((const entry_t *)a)->used, y = ((const entry_t *)b)->used;
  return (x < y) - (x > y);
}

static bool ends_with(const char *name, const char *suffix) {
  const char *dot = strrchr(name, '.');
  return dot && strcmp(dot, suffix) == 0;
}

// Takes over the descriptor.
static void prune(int folder, int64_t max_bytes) {
  DIR *listing = fdopendir(folder);
  if (!listing) {
    close(folder);
    return;
  }
  GLIA_ARRAY(entry_t) entries = {0};
  for (const struct dirent *item; (item = readdir(listing));) {
    struct stat info;
    size_t length = strlen(item->d_name);
    if (length >= NAME_BYTES || fstatat(folder, item->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    if (ends_with(item->d_name, ".part") && time(NULL) - info.st_mtime > SECONDS_UNTIL_ABANDONED) {
      unlinkat(folder, item->d_name, 0);
    } else if (ends_with(item->d_name, ".glia")) {
      entry_t entry = {.used = info.st_mtim.tv_sec * 1000000 + info.st_mtim.tv_nsec / 1000,
                       .bytes = info.st_size};
      memcpy(entry.name, item->d_name, length);
      if (!GLIA_PUSH(entries, entry)) break;
    }
  }
  if (entries.count > 0) {
    qsort(entries.items, (size_t)entries.count, sizeof(entry_t), most_recent_first);
  }
  for (int64_t i = 0, total = 0; i < entries.count; i++) {
    if (total + entries.items[i].bytes <= max_bytes) {
      total += entries.items[i].bytes;
    } else {
      unlinkat(folder, entries.items[i].name, 0);
    }
  }
  glia_free(entries.items);
  closedir(listing);
}

void glia_disk_cache_store(const glia_disk_cache_t *cache, const glia_words_t *key,
                           const glia_program_t *program) {
  if (!cache->enabled) return;
  make_folder(cache);
  int folder = open_folder(cache);
  if (folder < 0) {
    warn_once(cache, errno == EPERM ? "other users can write to it" : strerror(errno));
    return;
  }
  char name[NAME_BYTES];
  name_entry(name, key);
  glia_words_t words = {0};
  glia_program_label_t label = {glia_build_id(), key->items, key->count};
  int error =
      glia_program_write(&words, program, &label) ? write_entry(folder, name, &words) : ENOMEM;
  glia_free(words.items);
  if (error) warn_once(cache, strerror(error));
  prune(folder, cache->max_bytes);
}
