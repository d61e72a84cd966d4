#include "base/linux/pages.h"

#include <sys/mman.h>

void glia_pages_advise_huge(void *memory, int64_t bytes) {
  (void)madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
}

void glia_pages_hide_from_children(void *memory, int64_t bytes) {
  (void)madvise(memory, (size_t)bytes, MADV_DONTFORK);
}

bool glia_pages_move(void *from, void *to, int64_t bytes) {
  return mremap(from, (size_t)bytes, (size_t)bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to;
}
