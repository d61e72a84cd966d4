// A program as a file, with the key that it was compiled for. After the header of files.h, whose
// magic is "GLIAPROG", come:
//
//   5  words in the key           7  instructions in the source
//   6  words in the graph         8  bytes that the temporaries share
//   the key; the graph (graph/encode.h); value and role of each scalar; offset and lender of each
//   buffer; to the end, the guards: scalar | other << 32, bits
//
// That is version 3.
#ifndef GLIA_CACHE_PROGRAM_FILE_H
#define GLIA_CACHE_PROGRAM_FILE_H

#include "cache/files.h"
#include "compiler/program.h"

typedef struct glia_program_label {
  uint64_t build;
  const int64_t *key;
  int64_t key_count;
} glia_program_label_t;

// Fills empty `words`. False for lack of memory.
bool glia_program_write(glia_words_t *words, const glia_program_t *program,
                        const glia_program_label_t *label);

// Accepts any words: what it loads is verified, plan included. The label points into `words`. The
// caller releases the program, after a failure too.
glia_status_t glia_program_read(const int64_t *words, int64_t count, glia_program_t *program,
                                glia_program_label_t *label);

#endif
