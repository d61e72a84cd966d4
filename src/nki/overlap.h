// Whether tiles share memory. They need not be simplified.
#ifndef GLIA_NKI_OVERLAP_H
#define GLIA_NKI_OVERLAP_H

#include "nki/tiles.h"

// False only if they share no byte.
bool glia_nki_may_overlap(const glia_nki_tile_t *a, const glia_nki_tile_t *b);

// False only if no two of its elements are the same.
bool glia_nki_may_overlap_itself(const glia_nki_tile_t *tile);

// True only if each element of one lies where that of the other does.
bool glia_nki_are_same_elements(glia_nki_tile_t a, glia_nki_tile_t b);

#endif
