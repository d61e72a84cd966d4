#include "cache/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

static int64_t hash_of(const int64_t *words, int64_t count) {
  return (int64_t)glia_hash_words(words + GLIA_FILE_HASH + 1, count - GLIA_FILE_HASH - 1);
}

void glia_file_seal(int64_t *words, int64_t count) {
  if (count < GLIA_FILE_HEADER_WORDS) return;
  words[GLIA_FILE_SIZE] = count;
  words[GLIA_FILE_HASH] = hash_of(words, count);
}

void glia_file_label(const glia_file_kind_t *kind, glia_words_t *words, uint64_t build) {
  memcpy(&words->items[GLIA_FILE_MAGIC], kind->magic, sizeof(int64_t));
  words->items[GLIA_FILE_VERSION] = kind->version;
  words->items[GLIA_FILE_BUILD] = (int64_t)build;
  glia_file_seal(words->items, words->count);
}

glia_status_t glia_file_check(const glia_file_kind_t *kind, const int64_t *words, int64_t count) {
  if (count <= GLIA_FILE_VERSION ||
      memcmp(&words[GLIA_FILE_MAGIC], kind->magic, sizeof(int64_t)) != 0) {
    return glia_fail(GLIA_INVALID, "it is not one of Glia's %s", kind->name);
  }
  if (words[GLIA_FILE_VERSION] != kind->version) {
    return glia_fail(GLIA_INVALID,
                     "its format is version %" PRId64 ", and this Glia reads version %d",
                     words[GLIA_FILE_VERSION], kind->version);
  }
  if (count < kind->header_words || words[GLIA_FILE_SIZE] != count ||
      words[GLIA_FILE_HASH] != hash_of(words, count)) {
    return glia_fail(GLIA_INVALID, "it is damaged: its size or checksum is wrong");
  }
  return GLIA_OK;
}

static glia_status_t read_open_file(int file, glia_words_t *words) {
  struct stat info;
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode)) {
    return glia_fail(GLIA_INVALID, "it is not a regular file");
  }
  if (info.st_size > GLIA_MAX_FILE_BYTES) {
    return glia_fail(GLIA_INVALID, "it is larger than one of Glia's files can be, which is %d MiB",
                     GLIA_MAX_FILE_BYTES >> 20);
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

glia_status_t glia_file_read(int folder, const char *path, glia_words_t *words) {
  int file = openat(folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return glia_fail(GLIA_SYSTEM, "%s", strerror(errno));
  glia_status_t status = read_open_file(file, words);
  close(file);
  return status;
}

// Returns 0 or an errno.
static int write_and_rename(int folder, const char *path, const glia_words_t *words) {
  int64_t bytes = words->count * (int64_t)sizeof *words->items;
  // Writing past `ulimit -f` would raise a signal that ends the process.
  struct rlimit limit;
  if (bytes > GLIA_MAX_FILE_BYTES ||
      (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur)) {
    return EFBIG;
  }
  char aside[PATH_MAX];
  if (snprintf(aside, sizeof aside, "%s.%d-%" PRId64 ".part", path, (int)getpid(),
               glia_clock_ns()) >= (int)sizeof aside) {
    return ENAMETOOLONG;
  }
  int file = openat(folder, aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return errno;
  int error = 0;
  for (int64_t done = 0; done < bytes && !error;) {
    ssize_t put = write(file, (const char *)words->items + done, (size_t)(bytes - done));
    if (put < 0 && errno != EINTR) error = errno;
    done += glia_max(put, 0);
  }
  if (close(file) != 0 && !error) error = errno;
  if (!error && renameat(folder, aside, folder, path) != 0) error = errno;
  if (error) unlinkat(folder, aside, 0);
  return error;
}

glia_status_t glia_file_write(int folder, const char *path, const glia_words_t *words) {
  int error = write_and_rename(folder, path, words);
  return error ? glia_fail(GLIA_SYSTEM, "%s", strerror(error)) : GLIA_OK;
}
