// Before any data moves, the ranks swap a declaration of their call. Each checks all of them, so
// that each comes to the same verdict and a group stays usable after a disagreement.
#ifndef GLIA_COLLECTIVE_AGREEMENT_H
#define GLIA_COLLECTIVE_AGREEMENT_H

#include "base/status.h"
#include "collective/call.h"

typedef struct glia_collective_info {
  const char *name;
  bool reduces, sends_one_span;
} glia_collective_info_t;

extern const glia_collective_info_t glia_collectives[GLIA_COLLECTIVE_COUNT];

typedef struct glia_declaration {
  glia_call_terms_t terms;
  int64_t counts[];  // what is sent to each rank, then what is expected from each
} glia_declaration_t;

int64_t glia_declaration_bytes(int size);
void glia_declare(glia_declaration_t *out, const glia_collective_t *call, int size);

// Fails with GLIA_INVALID if two declarations do not fit together, naming both ranks (by `names`)
// and both calls. Otherwise gives the most elements that any rank sends to another.
glia_status_t glia_agree(const glia_declaration_t *const *declarations, const int *names, int size,
                         int64_t *out_longest);

#endif
