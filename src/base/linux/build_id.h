// Tells builds of libglia apart, so that one never trusts what another compiled.
#ifndef GLIA_BASE_LINUX_BUILD_ID_H
#define GLIA_BASE_LINUX_BUILD_ID_H

#include <stdint.h>

// A hash of the version and of the linker's notes in this binary, which include its build ID.
uint64_t glia_build_id(void);

#endif
