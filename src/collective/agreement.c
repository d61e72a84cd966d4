#include "collective/agreement.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"
#include "collective/combine.h"

#define ROW(id, name, reduces, sends_one_span) {name, reduces, sends_one_span},
const glia_collective_info_t glia_collectives[GLIA_COLLECTIVE_COUNT] = {GLIA_COLLECTIVES(ROW)};
#undef ROW

enum { DESCRIPTION_BYTES = 160 };

int64_t glia_declaration_bytes(int size) {
  return (int64_t)sizeof(glia_declaration_t) + 2 * (int64_t)sizeof(int64_t) * size;
}

void glia_declare(glia_declaration_t *out, const glia_collective_t *call, int size) {
  out->terms = call->terms;
  for (int r = 0; r < size; r++) {
    out->counts[r] = call->send[r].count;
    out->counts[size + r] = call->receive[r].count;
  }
}

// Another build of Glia, on another host, may send anything.
static bool is_readable(const glia_declaration_t *declaration, int size) {
  const glia_call_terms_t *terms = &declaration->terms;
  return (unsigned)terms->kind < GLIA_COLLECTIVE_COUNT && terms->root < size &&
         (unsigned)terms->combiner < GLIA_COMBINE_COUNT &&
         terms->type_name[GLIA_TYPE_NAME_BYTES - 1] == '\0';
}

static bool same_terms(const glia_call_terms_t *a, const glia_call_terms_t *b) {
  return a->kind == b->kind && a->root == b->root && a->element_bytes == b->element_bytes &&
         strcmp(a->type_name, b->type_name) == 0 && a->combiner == b->combiner;
}

// Such as "reduce(1024 x float32, op=SUM, root=0)". The size is that of the largest piece.
static void describe(char *out, const glia_declaration_t *declaration, const int *names, int size) {
  const glia_call_terms_t *terms = &declaration->terms;
  const glia_collective_info_t *info = &glia_collectives[terms->kind];
  if (terms->kind == GLIA_COLLECTIVE_BARRIER) {
    (void)snprintf(out, DESCRIPTION_BYTES, "%s()", info->name);
    return;
  }
  int64_t sent = 0, expected = 0;
  for (int r = 0; r < size; r++) {
    sent = glia_max(sent, declaration->counts[r]);
    expected = glia_max(expected, declaration->counts[size + r]);
  }
  char op[32] = "", root[32] = "";
  if (info->reduces) (void)snprintf(op, sizeof op, ", op=%s", glia_combiner_name(terms->combiner));
  if (terms->root >= 0) (void)snprintf(root, sizeof root, ", root=%d", names[terms->root]);
  (void)snprintf(out, DESCRIPTION_BYTES, "%s(%" PRId64 " x %s%s%s)", info->name,
                 sent ? sent : expected, terms->type_name, op, root);
}

static glia_status_t disagree(const glia_declaration_t *const *declarations, const int *names,
                              int size, int a, int b) {
  char first[DESCRIPTION_BYTES], second[DESCRIPTION_BYTES];
  describe(first, declarations[a], names, size);
  describe(second, declarations[b], names, size);
  return glia_fail(GLIA_INVALID, "the ranks disagree: rank %d called %s, but rank %d called %s",
                   names[a], first, names[b], second);
}

static glia_status_t check_pair(const glia_declaration_t *const *declarations, const int *names,
                                int size, int from, int to) {
  int64_t sent = declarations[from]->counts[to], expected = declarations[to]->counts[size + from];
  if (sent == expected) return GLIA_OK;
  if (from == to) {
    return glia_fail(GLIA_INVALID,
                     "in %s, rank %d's input has %" PRId64
                     " elements for that rank itself, but its output has room for %" PRId64,
                     glia_collectives[declarations[to]->terms.kind].name, names[to], sent,
                     expected);
  }
  glia_status_t status = disagree(declarations, names, size, from, to);
  return glia_fail(status, "%s; rank %d sends %" PRId64 " elements where rank %d expects %" PRId64,
                   glia_message(), names[from], sent, names[to], expected);
}

glia_status_t glia_agree(const glia_declaration_t *const *declarations, const int *names, int size,
                         int64_t *out_longest) {
  for (int r = 0; r < size; r++) {
    if (!is_readable(declarations[r], size)) {
      return glia_fail(GLIA_INVALID, "rank %d's call cannot be read: does it run another version?",
                       names[r]);
    }
    if (!same_terms(&declarations[0]->terms, &declarations[r]->terms)) {
      return disagree(declarations, names, size, 0, r);
    }
  }
  *out_longest = 0;
  for (int from = 0; from < size; from++) {
    for (int to = 0; to < size; to++) {
      if (to != from) GLIA_TRY(check_pair(declarations, names, size, from, to));
      *out_longest = glia_max(*out_longest, declarations[from]->counts[to]);
    }
  }
  for (int r = 0; r < size; r++) GLIA_TRY(check_pair(declarations, names, size, r, r));
  return GLIA_OK;
}
