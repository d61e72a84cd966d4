#include "analysis/check/owners.h"

#include <string.h>

#include "base/alloc.h"

typedef struct root {
  char *start;
  glia_owner_t kind;
} root_t;

static GLIA_ARRAY(root_t) roots;

glia_status_t glia_owners_add(const char *start, glia_owner_t kind) {
  char *copy = glia_alloc(strlen(start) + 1);
  if (!copy) return GLIA_OUT_OF_MEMORY;
  memcpy(copy, start, strlen(start) + 1);
  if (GLIA_PUSH(roots, (root_t){copy, kind})) return GLIA_OK;
  glia_free(copy);
  return GLIA_OUT_OF_MEMORY;
}

glia_owner_t glia_owners_find(const char *file) {
  glia_owner_t kind = GLIA_OWNER_USER;
  size_t longest = 0;
  for (int64_t r = 0; r < roots.count; r++) {
    size_t length = strlen(roots.items[r].start);
    if (length < longest || strncmp(file, roots.items[r].start, length) != 0) continue;
    longest = length;
    kind = roots.items[r].kind;
  }
  return kind;
}
