// Settings from the environment. An empty variable counts as unset.
#ifndef GLIA_BASE_SETTINGS_H
#define GLIA_BASE_SETTINGS_H

#include "base/status.h"
#include "base/util.h"

// The variable's value, or NULL.
const char *glia_setting(const char *name);

// Each leaves `*value` alone if the variable is unset, and fails, naming the valid values, if it
// holds anything else than it should.
glia_status_t glia_setting_flag(const char *name, bool *value);  // 0 or 1; false, true, off, on
glia_status_t glia_setting_integer(const char *name, int64_t low, int64_t high, int64_t *value);

#endif
