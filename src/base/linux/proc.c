#include "base/linux/proc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void glia_proc_read(const char *folder, const char *name, char text[GLIA_PROC_BYTES]) {
  char path[PATH_MAX];
  text[0] = '\0';
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
  FILE *file = fopen(path, "re");
  if (!file) return;
  text[fread(text, 1, GLIA_PROC_BYTES - 1, file)] = '\0';
  (void)fclose(file);
}

int64_t glia_proc_number(const char *folder, const char *name, const char *key) {
  char text[GLIA_PROC_BYTES], *rest, *end;
  glia_proc_read(folder, name, text);
  for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    int64_t number = strtoll(line + strlen(key), &end, 10);
    if (end != line + strlen(key)) return number;
  }
  return -1;
}
