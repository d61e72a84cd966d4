// A program as a file, with the key that it was compiled for. All of it is 64-bit words in the
// machine's byte order:
//
//   0  magic, "GLIAPROG"          4  the build of libglia that wrote it
//   1  format version, 1          5  words in the key
//   2  words in the file          6  words in the graph
//   3  hash of the words after    7  instructions in the source
//                                 8  bytes that the temporaries share
//   the key; the graph (graph/encode.h); value and role of each scalar; offset of each buffer
//
// There are no guards, since the key holds the scalars' values.
#ifndef GLIA_COMPILER_PROGRAM_FILE_H
#define GLIA_COMPILER_PROGRAM_FILE_H

#include "compiler/program.h"
#include "graph/encode.h"

enum { GLIA_MAX_PROGRAM_FILE_BYTES = 256 << 20 };

typedef struct glia_program_label {
  uint64_t build;
  const int64_t *key;
  int64_t key_count;
} glia_program_label_t;

// Fills empty `words`. False for lack of memory.
bool glia_program_write(glia_words_t *words, const glia_program_t *program,
                        const glia_program_label_t *label);

// Sets the size and hash in the header of `count` words.
void glia_program_seal(int64_t *words, int64_t count);

// Accepts any words: what it loads is verified, plan included. The label points into `words`. The
// caller releases the program, after a failure too.
glia_status_t glia_program_read(const int64_t *words, int64_t count, glia_program_t *program,
                                glia_program_label_t *label);

#endif
