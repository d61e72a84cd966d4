// Requests about mapped memory, which starts at a page's edge. The system may ignore advice.
#ifndef GLIA_BASE_LINUX_PAGES_H
#define GLIA_BASE_LINUX_PAGES_H

#include <stdbool.h>
#include <stdint.h>

// Asks for huge pages, which take fewer faults and fewer misses of the TLB.
void glia_pages_advise_huge(void *memory, int64_t bytes);

// Leaves the memory out of forked children, so that one which outlives us does not keep it alive.
void glia_pages_hide_from_children(void *memory, int64_t bytes);

// Unmaps `from`, and puts its RAM in the place of `to`. Both are mapped, each within one mapping.
bool glia_pages_move(void *from, void *to, int64_t bytes);

#endif
