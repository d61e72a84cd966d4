#include "base/linux/overlay/supervisor/policy.h"

#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"

#define HUB_REPOSITORY "@(models|datasets)--*"
#define HEX "+([0-9a-f])"
#define SHARED_MEMORY "/dev/shm/@(torch_+([0-9])_*|sem.*|psm_*|pym-*|__KMP_*)"
#define CHECKPOINT                                                     \
  "*@(@(ckpt|checkpoint|snapshot|model|weight|adapter|state|latest)*|" \
  ".@(pt|pth|bin|safetensors|np[yz]|pkl|pickle|joblib|h5|keras|msgpack|onnx|gguf|tar|zip)?(.*))"

typedef struct known_folder {
  const char *parent, *name;  // patterns
  bool is_private;            // ours is, which tells it from a user's folder of the same name
  const char *beside;         // what else must be in its parent
} known_folder_t;

static const known_folder_t known_folders[] = {
    {.parent = "*", .name = "neuronxcc-*+glia.*"},
    {.parent = "*", .name = "glia-?(monitor-|shim-)+([0-9])", .is_private = true},
    {.parent = "glia", .name = "shim"},
    {.parent = HUB_REPOSITORY, .name = "@(blobs|refs|trees|.no_exist)"},
    {.parent = ".locks", .name = HUB_REPOSITORY},
    {.parent = "*", .name = "blobs", .beside = ".locks"},  // what repositories of the Hub share
};

static const char *const report_variables[] = {"GLIA_CHECK_FOLDER", "GLIA_TRIAL_NOTES",
                                               "GLIA_TRIAL_OPERATORS"};

static glia_path_t working_folder, temporary_folder;
static void *admitted;  // a search tree of paths

static int compare(const void *a, const void *b) {
  return strcmp(a, b);
}

static bool admit(const char *path) {
  if (tfind(path, &admitted, compare)) return true;
  char *kept = strdup(path);
  if (kept && tsearch(kept, &admitted, compare)) return true;
  free(kept);
  return false;
}

void glia_policy_start(const char *temporary) {
  (void)glia_path_print(temporary_folder, "%s", temporary);
  if (!getcwd(working_folder, sizeof working_folder)) working_folder[0] = '\0';
  admit("/proc");
  admit("/sys");
  for (int i = 0; i < GLIA_COUNT(report_variables); i++) {
    const char *folder = glia_setting(report_variables[i]);
    glia_path_t path;
    if (folder && realpath(folder, path)) admit(path);
  }
}

static bool is_private(mode_t mode) {
  return (mode & 077) == 0;
}

static bool matches(const char *pattern, const char *text) {
  return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_known(const char *path, const char *parent, mode_t mode) {
  for (int i = 0; i < GLIA_COUNT(known_folders); i++) {
    const known_folder_t *known = &known_folders[i];
    glia_path_t beside;
    if (matches(known->name, glia_path_name(path)) &&
        matches(known->parent, glia_path_name(parent)) &&
        (!known->is_private || is_private(mode)) &&
        (!known->beside ||
         (glia_path_join(beside, parent, known->beside) == 0 && access(beside, F_OK) == 0))) {
      return true;
    }
  }
  return false;
}

bool glia_policy_passes(const char *path, mode_t mode) {
  if (glia_path_below(working_folder, path)) return false;
  if (tfind(path, &admitted, compare)) return true;
  glia_path_t parent;
  glia_path_parent(path, parent);
  if (S_ISDIR(mode)) return is_known(path, parent, mode);
  if (strcmp(parent, "/dev/shm") == 0) return matches(SHARED_MEMORY, path);
  return glia_policy_is_unfinished_download(path);
}

static bool is_temporary(const char *path, mode_t mode) {
  glia_path_t parent;
  glia_path_parent(path, parent);
  if (strcmp(parent, temporary_folder) != 0 || !mode || S_ISLNK(mode)) return false;
  const char *name = glia_path_name(path);
  bool may_be_output = S_ISDIR(mode) || strcmp(parent, working_folder) == 0 ||
                       fnmatch(CHECKPOINT, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
  return is_private(mode) || !may_be_output;
}

// The Hub's snapshots are folders of links to blobs. Any other file there is the script's own.
static bool is_in_snapshots(const char *path, mode_t mode) {
  return (S_ISDIR(mode) || S_ISLNK(mode)) && matches("*/" HUB_REPOSITORY "/snapshots?(/*)", path);
}

bool glia_policy_admits(const char *path, mode_t mode) {
  return is_in_snapshots(path, mode) || (is_temporary(path, mode) && admit(path));
}

bool glia_policy_is_unfinished_download(const char *path) {
  return strstr(path, "/hub/checkpoints/") && matches("*/hub/checkpoints/*." HEX ".partial", path);
}

bool glia_policy_is_blob(const char *path) {
  return matches("*/blobs/?(" HEX "/)" HEX, path);
}
