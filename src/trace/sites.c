#include "trace/sites.h"

#include <string.h>

static const char *keep(glia_sites_t *sites, const char *text) {
  return glia_arena_copy(&sites->texts, text, strlen(text) + 1);
}

glia_status_t glia_sites_add_root(glia_sites_t *sites, const char *start, glia_owner_t owner) {
  const char *copy = keep(sites, start);
  return copy && GLIA_PUSH(sites->roots, (glia_root_t){copy, owner}) ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

glia_owner_t glia_sites_owner(const glia_sites_t *sites, const char *file) {
  glia_owner_t owner = GLIA_OWNER_USER;
  size_t longest = 0;
  for (int64_t r = 0; r < sites->roots.count; r++) {
    const glia_root_t *root = &sites->roots.items[r];
    size_t length = strlen(root->start);
    if (length < longest || strncmp(file, root->start, length) != 0) continue;
    longest = length;
    owner = root->owner;
  }
  return owner;
}

const char *glia_sites_file(glia_sites_t *sites, const char *file) {
  if (!file) return NULL;
  uint64_t key = glia_hash_text(0, file);
  int32_t number = glia_keys_find(&sites->numbers, key);
  if (number) return sites->files.items[number - 1];
  const char *copy = keep(sites, file);
  if (!copy || !GLIA_PUSH(sites->files, copy)) return NULL;
  return glia_keys_add(&sites->numbers, key, (int32_t)sites->files.count) ? copy : NULL;
}

glia_site_t glia_sites_intern(glia_sites_t *sites, glia_site_t site) {
  site.file = glia_sites_file(sites, site.file);
  site.library_file = glia_sites_file(sites, site.library_file);
  return site;
}

void glia_sites_release(glia_sites_t *sites) {
  glia_free(sites->roots.items);
  glia_free((void *)sites->files.items);
  glia_free(sites->numbers.slots);
  glia_arena_release(&sites->texts);
}
