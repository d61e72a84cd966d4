// The loaders of programs and of saved graphs, and then the compiler and executor on whatever they
// accept. Random bytes would never pass the checksum, so the input is also tried as edits to a real
// file, sealed anew.
#include <stdlib.h>

#include "support/programs.h"

static void try_input(const uint8_t *data, size_t size, const glia_words_t *sample,
                      glia_status_t (*exercise)(const int64_t *, int64_t)) {
  size_t sample_bytes = (size_t)sample->count * sizeof(int64_t);
  int64_t *words = glia_alloc(size + sample_bytes);
  if (!words) return;

  memcpy(words, data, size);
  glia_file_seal(words, (int64_t)(size / sizeof *words));
  (void)exercise(words, (int64_t)(size / sizeof *words));

  memcpy(words, sample->items, sample_bytes);
  for (size_t i = 0; i + 3 <= size; i += 3) {
    ((uint8_t *)words)[(data[i] | (size_t)data[i + 1] << 8) % sample_bytes] = data[i + 2];
  }
  glia_file_seal(words, sample->count);
  (void)exercise(words, sample->count);
  glia_free(words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static glia_words_t program, source;
  if (!program.items && (setenv("GLIA_VERIFY", "1", 1) != 0 || !test_sample_program(&program) ||
                         !test_sample_source(&source))) {
    abort();
  }
  if (!program.items || !source.items) return 0;
  try_input(data, size, &program, test_exercise_program);
  try_input(data, size, &source, test_exercise_source);
  return 0;
}
