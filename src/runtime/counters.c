#include "runtime/counters.h"

#include <string.h>

glia_counters_t glia_counters;

const int64_t *glia_counters_find(const char *name) {
#define MATCH(field) \
  if (strcmp(name, #field) == 0) return &glia_counters.field;
  GLIA_COUNTERS(MATCH)
  return NULL;
}
