#include "api/targets.h"

int glia_list_chip_names(const glia_chip_name_t **out_rows) {
  *out_rows = glia_chip_names;
  return glia_chip_name_count;
}

int glia_list_instances(const glia_instance_t **out_rows) {
  *out_rows = glia_instances;
  return glia_instance_count;
}

const char *glia_default_target(bool for_xla) {
  return glia_default_instance(for_xla)->name;
}
