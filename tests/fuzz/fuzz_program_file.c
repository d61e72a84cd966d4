// The loader of cache files, and then the compiler and executor on whatever it accepts. Random
// bytes would never pass the checksum, so the input is also tried as edits to a real file, sealed
// anew.
#include <stdlib.h>

#include "support/programs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static glia_words_t sample;
  if (!sample.items && (setenv("GLIA_VERIFY", "1", 1) != 0 || !test_sample_program(&sample)))
    abort();
  size_t sample_bytes = (size_t)sample.count * sizeof(int64_t);
  int64_t *words = glia_alloc(size + sample_bytes);
  if (!words) return 0;

  memcpy(words, data, size);
  glia_file_seal(words, (int64_t)(size / sizeof *words));
  (void)test_exercise_program(words, (int64_t)(size / sizeof *words));

  memcpy(words, sample.items, sample_bytes);
  for (size_t i = 0; i + 3 <= size; i += 3) {
    ((uint8_t *)words)[(data[i] | (size_t)data[i + 1] << 8) % sample_bytes] = data[i + 2];
  }
  glia_file_seal(words, sample.count);
  (void)test_exercise_program(words, sample.count);
  glia_free(words);
  return 0;
}
