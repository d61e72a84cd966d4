// Whatever /proc/self/cgroup holds, it is read within bounds and yields no quota by itself.
#include <stdlib.h>
#include <string.h>

#include "base/linux/cgroup.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *membership = strndup((const char *)data, size);
  // /dev/null is no folder, so no path below it leads to a file.
  if (!membership || glia_cgroup_cpus(membership, "/dev/null/cgroup") != INT64_MAX) abort();
  free(membership);
  return 0;
}
