// The files as the run sees them: the real ones, with the folder of aside.h laid over them.
// Nothing here changes a file.
#ifndef GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_TREE_H
#define GLIA_BASE_LINUX_OVERLAY_SUPERVISOR_TREE_H

#include <sys/stat.h>
#include <sys/types.h>

#include "base/linux/overlay/supervisor/paths.h"

typedef enum glia_entry_kind {
  GLIA_ENTRY_MISSING,
  GLIA_ENTRY_REAL,    // the user's, as it was, though perhaps under another name
  GLIA_ENTRY_MERGED,  // a real folder that has a shadow
  GLIA_ENTRY_OWN,     // made or copied by the run
  GLIA_ENTRY_PASSED,  // in a place that policy.h lets the run change. It may not exist
} glia_entry_kind_t;

typedef struct glia_entry {
  glia_entry_kind_t kind;
  glia_path_t path;  // as the run sees it: absolute, and without links or dots
  glia_path_t host;  // where the kernel finds it: aside if it is the run's own, else the real one
  struct stat info;  // of the shadow, if it has one. The mode is 0 if nothing exists
  bool differs;      // from what the kernel would find by itself at `path`
} glia_entry_t;

void glia_tree_root(glia_entry_t *out);

// One name in a folder. `out` is another entry than `folder`.
int glia_tree_child(const glia_entry_t *folder, const char *name, glia_entry_t *out);

// Whether the real entry of that name is out of sight, because it was removed or lies aside.
bool glia_tree_hides(const glia_entry_t *folder, const char *name);

// What a path names.
typedef struct glia_lookup {
  glia_entry_t entry;
  const char *ending;  // "", or "/" if the path ended in a slash, or "/." if in dots
  bool differs;        // the kernel, given the same path, would find something else
} glia_lookup_t;

typedef enum glia_follow {
  GLIA_FOLLOW_ALWAYS,
  GLIA_FOLLOW_IF_SLASH,  // as lstat: a last link is followed only if a slash comes after it
  GLIA_FOLLOW_NEVER,     // as the calls that make, rename or remove a name
} glia_follow_t;

// Follows a path as the kernel would for that thread, from its descriptor `folder` or AT_FDCWD.
// An empty path names the descriptor's own file. Only the last name may be missing.
// `out->differs` is set after a failure too.
int glia_tree_look_up(pid_t thread, int folder, const char *path, glia_follow_t follow,
                      glia_lookup_t *out);

#endif
