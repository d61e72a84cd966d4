// The functions of include/glia/glia.h.
#include "base/status.h"

const char *glia_version(void) {
  return GLIA_VERSION;
}

const char *glia_last_error(void) {
  return glia_message();
}
