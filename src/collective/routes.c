#include "collective/routes.h"

#include "base/util.h"

static bool has_route(const glia_call_terms_t *terms, int from, int to) {
  switch (terms->kind) {
    case GLIA_COLLECTIVE_BARRIER: return false;
    case GLIA_COLLECTIVE_BROADCAST:
    case GLIA_COLLECTIVE_SCATTER: return from == terms->root;
    case GLIA_COLLECTIVE_GATHER:
    case GLIA_COLLECTIVE_REDUCE: return to == terms->root;
    default: return true;
  }
}

// In a kind with a root, every route starts or ends there.
glia_role_t glia_collective_role(const glia_call_terms_t *terms, int rank) {
  return (glia_role_t){.sends = has_route(terms, rank, terms->root),
                       .receives = has_route(terms, terms->root, rank)};
}

void glia_collective_route(const glia_call_terms_t *terms, int rank, int size, glia_span_t *send,
                           glia_span_t *receive) {
  for (int r = 0; r < size; r++) {
    if (!has_route(terms, rank, r)) send[r] = (glia_span_t){0};
    if (!has_route(terms, r, rank)) receive[r] = (glia_span_t){0};
  }
}

static bool cross(glia_span_t a, glia_span_t b, int64_t element_bytes) {
  int64_t a_start = (intptr_t)a.data, b_start = (intptr_t)b.data;
  int64_t end = glia_min(a_start + a.count * element_bytes, b_start + b.count * element_bytes);
  return a_start != b_start && glia_max(a_start, b_start) < end;
}

bool glia_collective_overwrites_input(const glia_collective_t *call, int size) {
  for (int to = 0; to < size; to++) {
    for (int from = 0; from < size; from++) {
      if (cross(call->send[to], call->receive[from], call->terms.element_bytes)) return true;
    }
  }
  return false;
}
