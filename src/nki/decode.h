// From words (kernel.h) to an instruction whose views lie inside their tensors.
#ifndef GLIA_NKI_DECODE_H
#define GLIA_NKI_DECODE_H

#include "nki/kernel.h"

// The core and the site must be valid. The operands go into the kernel's arena.
glia_status_t glia_nki_decode(glia_nki_kernel_t *kernel, const int64_t *words, int64_t count,
                              glia_nki_instruction_t *out);

// How far, in elements, a view's axes from `first_axis` on reach below and above its start.
void glia_nki_reach(const glia_nki_view_t *view, int first_axis, int64_t *low, int64_t *high);

// Fails with GLIA_INVALID unless the view, moved to `offset`, lies inside its tensor. Of a view
// with a vector offset, that is one row.
glia_status_t glia_nki_check_bounds(const glia_nki_tensor_t *tensor, const glia_nki_view_t *view,
                                    int64_t offset);

// How many of the view's elements one partition of its tensor holds.
static inline int64_t glia_nki_row_elements(const glia_nki_tensor_t *tensor,
                                            const glia_nki_view_t *view) {
  return tensor->bytes / glia_nki_size(view->dtype);
}

// The partition of the core that a view on chip starts in, before any run-time offset.
static inline int64_t glia_nki_first_partition(const glia_nki_kernel_t *kernel,
                                               const glia_nki_view_t *view) {
  const glia_nki_tensor_t *tensor = &kernel->tensors.items[view->tensor];
  return tensor->partition + view->offset / glia_nki_row_elements(tensor, view);
}

#endif
