// Who sends to whom in each kind of collective.
#ifndef GLIA_COLLECTIVE_ROUTES_H
#define GLIA_COLLECTIVE_ROUTES_H

#include "collective/call.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct glia_role {
  bool sends, receives;  // anything at all
} glia_role_t;

GLIA_API glia_role_t glia_collective_role(const glia_call_terms_t *terms, int rank);

// Given a span to and from every rank, empties those that this rank does not use.
GLIA_API void glia_collective_route(const glia_call_terms_t *terms, int rank, int size,
                                    glia_span_t *send, glia_span_t *receive);

// Whether a span that is received would overwrite one that is yet to be sent, so that the caller
// must send copies. Spans that start at one address never do.
GLIA_API bool glia_collective_overwrites_input(const glia_collective_t *call, int size);

#ifdef __cplusplus
}
#endif

#endif
