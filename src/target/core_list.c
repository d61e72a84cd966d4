#include "target/core_list.h"

#include <stdbool.h>
#include <string.h>

// Reads a number below `limit`, and the blanks around it.
static bool read_core(const char **cursor, int limit, int *out_core) {
  const char *digits = *cursor + strspn(*cursor, " "), *end = digits;
  int core = 0;
  for (; *end >= '0' && *end <= '9'; end++) {
    core = core * 10 + (*end - '0');
    if (core >= limit) return false;
  }
  *out_core = core;
  *cursor = end + strspn(end, " ");
  return end != digits;
}

static bool contains(const int *cores, int count, int core) {
  for (int i = 0; i < count; i++) {
    if (cores[i] == core) return true;
  }
  return false;
}

int glia_core_list_parse(const char *text, int limit, int *out_cores) {
  for (int count = 0;; text++) {
    int first;
    if (!read_core(&text, limit, &first)) return 0;
    int last = first;
    if (*text == '-') {
      text++;
      if (!read_core(&text, limit, &last) || last < first) return 0;
    }
    for (int core = first; core <= last; core++) {
      if (contains(out_cores, count, core)) return 0;
      out_cores[count++] = core;
    }
    if (*text != ',') return *text == '\0' ? count : 0;
  }
}
