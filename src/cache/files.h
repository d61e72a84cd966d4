// The compiler's files, of programs and of their sources. All of one is 64-bit words in the
// machine's byte order, and it starts with:
//
//   0  magic                3  hash of the words after
//   1  format version       4  the build of libglia that wrote it
//   2  words in the file
#ifndef GLIA_CACHE_FILES_H
#define GLIA_CACHE_FILES_H

#include "graph/encode.h"

enum {
  GLIA_FILE_MAGIC,
  GLIA_FILE_VERSION,
  GLIA_FILE_SIZE,
  GLIA_FILE_HASH,
  GLIA_FILE_BUILD,
  GLIA_FILE_HEADER_WORDS
};

enum { GLIA_MAX_FILE_BYTES = 256 << 20 };

typedef struct glia_file_kind {
  const char *magic, *name;  // eight letters; and "programs"
  int version;               // the only one that is read
  int header_words;
} glia_file_kind_t;

// Sets the size and hash in the header of `count` words.
void glia_file_seal(int64_t *words, int64_t count);

// Fills in all five words.
void glia_file_label(const glia_file_kind_t *kind, glia_words_t *words, uint64_t build);

glia_status_t glia_file_check(const glia_file_kind_t *kind, const int64_t *words, int64_t count);

// In these two, `path` is relative to the descriptor `folder`, which may be AT_FDCWD. A failure's
// message gives the cause, without the path.

// The caller frees the words, after a failure too.
glia_status_t glia_file_read(int folder, const char *path, glia_words_t *words);

// Writes aside, as <path>.<number>.part, and renames.
glia_status_t glia_file_write(int folder, const char *path, const glia_words_t *words);

#endif
