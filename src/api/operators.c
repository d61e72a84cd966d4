#include "api/operators.h"

uint32_t glia_operator_quirks(const char *name) {
  return glia_quirks_find(name, NULL);
}

uint32_t glia_parameter_quirks(const char *name, const char *parameter) {
  return glia_quirks_find(name, parameter);
}

const glia_quirk_row_t *glia_operator_quirk_row(int index) {
  return glia_quirks_row(index);
}

const char *glia_autocast_operator(glia_autocast_policy_t policy, int index) {
  return glia_autocast_find(policy, index);
}
