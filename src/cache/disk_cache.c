#include "cache/disk_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/hash.h"
#include "base/linux/build_id.h"
#include "base/settings.h"
#include "cache/prune.h"

#define DEFAULT_ROOT "/tmp/neff_cache"

enum { NAME_BYTES = 64 };

glia_status_t glia_disk_cache_configure(glia_disk_cache_t *cache) {
  bool disabled = false, also_disabled = false;
  GLIA_TRY(glia_setting_flag("TORCH_NEURONX_NEFF_DISABLE_CACHE", &disabled));
  GLIA_TRY(glia_setting_flag("TORCH_NEURONX_DISABLE_NEFF_CACHE", &also_disabled));
  GLIA_TRY(glia_prune_limit(&cache->max_bytes));
  cache->enabled = !disabled && !also_disabled;
  const char *root = glia_setting("TORCH_NEURONX_NEFF_CACHE_DIR");
  if (snprintf(cache->folder, sizeof cache->folder, "%s/glia-%u", root ? root : DEFAULT_ROOT,
               (unsigned)geteuid()) >= (int)sizeof cache->folder) {
    return glia_fail(GLIA_INVALID, "TORCH_NEURONX_NEFF_CACHE_DIR is longer than a path can be");
  }
  return GLIA_OK;
}

static void warn_once(const glia_disk_cache_t *cache, const char *cause) {
  static atomic_bool warned;
  if (atomic_exchange(&warned, true)) return;
  glia_warn(
      "compiled graphs cannot be saved in %s (%s), so the next run will compile them again. "
      "TORCH_NEURONX_NEFF_CACHE_DIR chooses another folder.",
      cache->folder, cause);
}

// Failures show when the folder is opened.
static void make_folder(const glia_disk_cache_t *cache) {
  char path[PATH_MAX];
  memcpy(path, cache->folder, sizeof path);
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    // Every user of the machine shares the default, like /tmp itself.
    if (mkdir(path, 0777) == 0 && strcmp(path, DEFAULT_ROOT) == 0) chmod(path, 01777);
    *slash = '/';
  }
  mkdir(path, 0700);
}

static void name_entry(char name[NAME_BYTES], const glia_source_t *source, const char *suffix) {
  uint64_t hash = glia_hash_mix(glia_source_identity(source), glia_build_id());
  (void)snprintf(name, NAME_BYTES, "%016" PRIx64 "%s", hash, suffix);
}

// ---- Reading ----

bool glia_disk_cache_load(const glia_disk_cache_t *cache, const glia_source_t *source,
                          glia_program_t *program) {
  *program = (glia_program_t){0};
  int folder = cache->enabled ? glia_folder_open_private(AT_FDCWD, cache->folder) : -1;
  if (folder < 0) return false;
  char name[NAME_BYTES];
  name_entry(name, source, ".glia");
  bool hit = glia_source_load_program(folder, name, source, program);
  if (hit) utimensat(folder, name, NULL, 0);  // its time says when it was last used
  close(folder);
  return hit;
}

glia_status_t glia_disk_cache_inspect(const char *path, glia_program_t *program,
                                      bool *out_same_build) {
  *program = (glia_program_t){0};
  glia_words_t words = {0};
  glia_program_label_t label = {0};
  glia_status_t status = glia_file_read(AT_FDCWD, path, &words);
  if (status == GLIA_OK) status = glia_program_read(words.items, words.count, program, &label);
  glia_free(words.items);
  *out_same_build = label.build == glia_build_id();
  return status == GLIA_OK ? status : glia_fail(status, "%s: %s", path, glia_message());
}

// ---- Writing ----

// Stores the program; or, if that is NULL, the source.
static void store(const glia_disk_cache_t *cache, const glia_source_t *source,
                  const glia_program_t *program) {
  if (!cache->enabled) return;
  make_folder(cache);
  int folder = glia_folder_open_private(AT_FDCWD, cache->folder);
  if (folder < 0) {
    warn_once(cache, errno == EPERM ? "other users can write to it" : strerror(errno));
    return;
  }
  char name[NAME_BYTES];
  name_entry(name, source, program ? ".glia" : ".graph");
  glia_status_t status = program ? glia_source_store_program(folder, name, source, program)
                                 : glia_source_store(folder, name, source);
  if (status != GLIA_OK) warn_once(cache, glia_message());
  glia_prune_files(folder, cache->max_bytes);
  close(folder);
}

void glia_disk_cache_store(const glia_disk_cache_t *cache, const glia_source_t *source,
                           const glia_program_t *program) {
  store(cache, source, program);
}

void glia_disk_cache_store_source(const glia_disk_cache_t *cache, const glia_source_t *source) {
  store(cache, source, NULL);
}
