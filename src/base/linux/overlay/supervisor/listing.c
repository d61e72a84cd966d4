#include "base/linux/overlay/supervisor/listing.h"

#include <stdio.h>
#include <string.h>

#include "base/linux/overlay/supervisor/aside.h"

// ---- Merging ----

static int add(glia_listing_t *listing, const char *name, ino_t inode, unsigned char type) {
  struct dirent64 item = {.d_ino = inode, .d_type = type};
  (void)snprintf(item.d_name, sizeof item.d_name, "%s", name);
  item.d_reclen = glia_round_up(offsetof(struct dirent64, d_name) + strlen(name) + 1, 8);
  return GLIA_PUSH(*listing, item) ? 0 : ENOMEM;
}

static int add_real(const glia_entry_t *folder, const struct dirent *item,
                    glia_listing_t *listing) {
  glia_path_t path;
  GLIA_TRY_ERRNO(glia_path_join(path, folder->path, item->d_name));
  if (glia_tree_hides(folder, item->d_name) || strcmp(path, glia_aside_folder()) == 0) return 0;
  return add(listing, item->d_name, item->d_ino, item->d_type);
}

static int add_aside(const glia_entry_t *folder, const struct dirent *item,
                     glia_listing_t *listing) {
  glia_entry_t child;
  if (item->d_type == DT_REG) return add(listing, item->d_name, item->d_ino, DT_REG);
  if (glia_tree_child(folder, item->d_name, &child) != 0 || !child.info.st_mode) return 0;
  return add(listing, item->d_name, child.info.st_ino, IFTODT(child.info.st_mode));
}

typedef int add_fn(const glia_entry_t *folder, const struct dirent *item, glia_listing_t *listing);

static int add_all(const glia_entry_t *folder, const char *host, add_fn *add_one,
                   glia_listing_t *listing) {
  DIR *stream = opendir(host);
  if (!stream) return errno;
  int error = 0;
  while (!error) {
    errno = 0;
    const struct dirent *item = readdir(stream);
    if (!item) break;
    const char *name = item->d_name;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, GLIA_RECORDS) != 0) {
      error = add_one(folder, item, listing);
    }
  }
  if (!error) error = errno;
  closedir(stream);
  return error;
}

int glia_listing_read(const glia_entry_t *folder, glia_listing_t *out) {
  glia_path_t aside;
  GLIA_TRY_ERRNO(glia_aside_path(folder->path, aside));
  GLIA_TRY_ERRNO(add(out, ".", 1, DT_DIR));
  GLIA_TRY_ERRNO(add(out, "..", 1, DT_DIR));
  if (folder->kind == GLIA_ENTRY_MERGED) {
    GLIA_TRY_ERRNO(add_all(folder, folder->host, add_real, out));
  }
  return add_all(folder, aside, add_aside, out);
}

// ---- Handing a listing out in pieces ----

// A listing is read whole at position 0. Until it is handed out, the position is END + 1 + its
// place in `pending`. Every file system lets a folder's position be set to such a number.
enum { END = 0x47000000 };

typedef struct pending {
  glia_listing_t listing;  // without items, the place is free
  int64_t next;
} pending_t;

static GLIA_ARRAY(pending_t) pending;

static int begin(const glia_entry_t *folder, int64_t *out_place) {
  int64_t place = 0;
  while (place < pending.count && pending.items[place].listing.items) place++;
  if (place == pending.count && !GLIA_PUSH(pending, (pending_t){.next = 0})) return ENOMEM;
  glia_listing_t listing = {0};
  int error = glia_listing_read(folder, &listing);
  if (error) {
    glia_free(listing.items);
    return error;
  }
  pending.items[place] = (pending_t){.listing = listing};
  *out_place = place;
  return 0;
}

int glia_listing_continue(const glia_entry_t *folder, int64_t *position, char *buffer,
                          int64_t *bytes) {
  int64_t place = *position - END - 1, room = *bytes;
  *bytes = 0;
  if (*position == END) return 0;
  if (*position == 0 && !folder) return ENOENT;
  if (*position == 0 && (folder->kind == GLIA_ENTRY_MERGED || folder->kind == GLIA_ENTRY_OWN)) {
    GLIA_TRY_ERRNO(begin(folder, &place));
  }
  if (place < 0 || place >= pending.count || !pending.items[place].listing.items) return EOPNOTSUPP;

  pending_t *rest = &pending.items[place];
  for (; rest->next < rest->listing.count; rest->next++) {
    struct dirent64 *item = &rest->listing.items[rest->next];
    if (*bytes + item->d_reclen > room) break;
    *position = item->d_off = rest->next + 1 == rest->listing.count ? END : END + 1 + place;
    memcpy(buffer + *bytes, item, item->d_reclen);
    *bytes += item->d_reclen;
  }
  if (*position == END) {
    glia_free(rest->listing.items);
    rest->listing.items = NULL;
  }
  return *bytes ? 0 : EINVAL;
}
