// Whatever NEURON_RT_VISIBLE_CORES holds, the cores that come of it exist and differ.
#include <stdlib.h>
#include <string.h>

#include "target/core_list.h"
#include "target/instances.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  int limit = 1 + data[0] % GLIA_MAX_CORES;
  char *text = strndup((const char *)data + 1, size - 1);
  int *cores = malloc((size_t)limit * sizeof *cores);  // exact, so that an overrun is caught
  if (!text || !cores) abort();
  int count = glia_core_list_parse(text, limit, cores);
  bool seen[GLIA_MAX_CORES] = {false};
  for (int i = 0; i < count; i++) {
    if (cores[i] < 0 || cores[i] >= limit || seen[cores[i]]) abort();
    seen[cores[i]] = true;
  }
  free(cores);
  free(text);
  return 0;
}
