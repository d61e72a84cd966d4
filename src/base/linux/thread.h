// The calling thread, as the system knows it.
#ifndef GLIA_BASE_LINUX_THREAD_H
#define GLIA_BASE_LINUX_THREAD_H

#include "base/util.h"

// The number that `top` and profilers show for it.
int glia_thread_id(void);

// Whether it is the one that the process started with, or in a forked child the one that forked.
bool glia_thread_is_main(void);

// How many CPUs its affinity lets it run on.
int64_t glia_thread_allowed_cpus(void);

#endif
