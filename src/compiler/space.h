// The positions that a MAP runs over. Its dimensions may be reordered, split and merged freely, as
// long as all its views change together.
#ifndef GLIA_COMPILER_SPACE_H
#define GLIA_COMPILER_SPACE_H

#include "graph/table.h"

// Orders the dimensions by view `lead`'s falling strides, and makes them as few as can be.
void glia_space_follow(glia_instruction_t *map, int lead);

// Puts the dimensions in the order that is best to run.
void glia_space_settle(glia_instruction_t *map);

// Gives all views `shape`, if strides can express that. Otherwise leaves them in any state.
bool glia_space_reshape(glia_instruction_t *map, int ndim, const int64_t *shape);

// Gives two MAPs one shape in which view `a_link` of `a` equals view `b_link` of `b`. False if they
// are not the same elements, one per position.
bool glia_space_align(glia_instruction_t *a, int a_link, glia_instruction_t *b, int b_link);

#endif
