// What other ranks declare arrives over the network, so any bytes must be safe to check.
#include "collective/agreement.h"

enum { RANKS = 3, WORDS = sizeof(glia_declaration_t) / sizeof(int64_t) + 2 * (size_t)RANKS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int64_t words[RANKS][WORDS] = {0}, longest = 0;
  if (size > 0) memcpy(words, data, size < sizeof words ? size : sizeof words);
  const glia_declaration_t *declarations[RANKS];
  for (int r = 0; r < RANKS; r++) declarations[r] = (const glia_declaration_t *)words[r];
  (void)glia_agree(declarations, (int[RANKS]){0, 1, 2}, RANKS, &longest);
  return 0;
}
