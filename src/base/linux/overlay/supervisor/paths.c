#include "base/linux/overlay/supervisor/paths.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int glia_path_print(glia_path_t out, const char *format, ...) {
  glia_path_t text;
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (length < 0 || length >= PATH_MAX) return ENAMETOOLONG;
  memcpy(out, text, (size_t)length + 1);
  return 0;
}

int glia_path_join(glia_path_t out, const char *folder, const char *name) {
  return glia_path_print(out, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, name);
}

int glia_path_read_link(const char *link, glia_path_t out) {
  glia_path_t target;
  ssize_t length = readlink(link, target, sizeof target);
  return length < 0 ? errno : glia_path_print(out, "%.*s", (int)length, target);
}

const char *glia_path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

void glia_path_parent(const char *path, glia_path_t out) {
  (void)glia_path_print(out, "%.*s", (int)glia_max(glia_path_name(path) - path - 1, 1), path);
}

const char *glia_path_below(const char *path, const char *folder) {
  size_t length = strlen(folder);
  bool lies_in = strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
  return lies_in ? path + length : NULL;
}

int glia_path_next_name(const char **rest, char out[NAME_MAX + 1]) {
  *rest += strspn(*rest, "/");
  size_t length = strcspn(*rest, "/");
  if (length > NAME_MAX) return ENAMETOOLONG;
  memcpy(out, *rest, length);
  out[length] = '\0';
  *rest += length;
  return 0;
}
