#include "trace/counters.h"

#include <string.h>

const int64_t *glia_counters_find(const glia_counters_t *counters, const char *name) {
#define MATCH(field) \
  if (strcmp(name, #field) == 0) return &counters->field;
  GLIA_COUNTERS(MATCH)
  return NULL;
}
