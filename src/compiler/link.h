// The link between a MAP and an earlier one whose result it reads position for position.
#ifndef GLIA_COMPILER_LINK_H
#define GLIA_COMPILER_LINK_H

#include "compiler/group.h"

// Copies of the two MAPs over one shape.
typedef struct glia_link {
  glia_draft_t producer, consumer;
  int store;  // the producer's node that writes what the consumer reads
} glia_link_t;

// False unless view `input` of `consumer` is just what `producer` stored.
bool glia_link_find(glia_link_t *link, const glia_instruction_t *producer,
                    const glia_instruction_t *consumer, int input);

// Whether each output of `writer` either equals or is clear of each view of `other`, so that both
// can take their turn at one position before either goes to the next.
bool glia_link_writes_agree(const glia_instruction_t *writer, const glia_instruction_t *other);

#endif
