#include "base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

const char *glia_setting(const char *name) {
  const char *text = getenv(name);
  return text && *text ? text : NULL;
}

glia_status_t glia_setting_flag(const char *name, bool *value) {
  static const char *const spellings[] = {"0", "1", "false", "true", "off", "on", "no", "yes"};
  const char *text = glia_setting(name);
  if (!text) return GLIA_OK;
  for (int i = 0; i < GLIA_COUNT(spellings); i++) {
    if (strcasecmp(text, spellings[i]) == 0) {
      *value = i % 2 == 1;
      return GLIA_OK;
    }
  }
  return glia_fail(GLIA_INVALID, "%s is '%s'; the valid values are 0 and 1", name, text);
}

glia_status_t glia_setting_integer(const char *name, int64_t low, int64_t high, int64_t *value) {
  const char *text = glia_setting(name);
  if (!text) return GLIA_OK;
  char *end;
  errno = 0;
  long long number = strtoll(text, &end, 10);
  if (errno != 0 || *end != '\0' || number < low || number > high) {
    return glia_fail(GLIA_INVALID,
                     "%s is '%s'; the valid values are the whole numbers from %" PRId64
                     " to %" PRId64,
                     name, text, low, high);
  }
  *value = number;
  return GLIA_OK;
}
