// NKI's decoder and rules, and then the machine on whatever they accept. The input is edits to the
// words of a real kernel: a place, and a value that is small, or shifted to be large.
#include "support/nki_kernels.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static test_nki_script_t script;
  test_nki_sample(&script);
  for (size_t i = 0; i + 4 <= size; i += 4) {
    int64_t value = (int64_t)data[i + 2] - 32, shift = data[i + 3] < 192 ? 0 : data[i + 3] - 192;
    script.words[(data[i] | data[i + 1] << 8) % script.count] = (int64_t)((uint64_t)value << shift);
  }
  (void)test_nki_exercise(&script);
  return 0;
}
