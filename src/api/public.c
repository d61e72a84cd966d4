// The functions of include/glia/glia.h that concern the whole library.
#include "api/public.h"

glia_random_state_t glia_public_random;

const char *glia_version(void) {
  return GLIA_VERSION;
}

const char *glia_last_error(void) {
  return glia_message();
}

glia_status_t glia_seed(uint64_t seed) {
  GLIA_TRY(glia_enter());
  glia_public_random = (glia_random_state_t){.seed = seed};
  return glia_leave(GLIA_OK);
}

glia_status_t glia_synchronize(void) {
  GLIA_RETURN_LOCKED(glia_queue_synchronize());
}
