// Finds the tanh form of GELU, and its gradient as autograd derives it, among plain operators.
//
// Models write it in many ways, so the match is algebraic. With t = tanh(c x + c k x^3), a node is
// expanded into a polynomial in x, t and one more value g, and compared with
//   gelu      = x/2 + x t/2
//   gradient  = g (1/2 + t/2 + (c x + 3 c k x^3) (1 - t^2) / 2).
#include <math.h>

#include "compiler/group.h"
#include "compiler/pass.h"

#define C 0.7978845608028654
#define K 0.044715

enum { X_TERMS = 4, T_TERMS = 3, G_TERMS = 2, TERMS = X_TERMS * T_TERMS * G_TERMS };
enum { X = 1, T = X_TERMS, G = X_TERMS * T_TERMS };  // a term's index is the sum of its factors'
enum { REACH = 12 };  // x is at most this many nodes into the argument of tanh

typedef struct polynomial {
  bool known;
  double term[TERMS];
} polynomial_t;

static const polynomial_t inner = {true, {[X] = C, [3 * X] = C * K}};
static const polynomial_t gelu = {true, {[X] = 0.5, [X + T] = 0.5}};
static const polynomial_t gradient = {true,
                                      {[G] = 0.5,
                                       [G + T] = 0.5,
                                       [G + X] = C / 2,
                                       [G + 3 * X] = 1.5 * C * K,
                                       [G + X + 2 * T] = -C / 2,
                                       [G + 3 * X + 2 * T] = -1.5 * C * K}};

// Constants are accepted to float32's precision, since models spell c with various digits.
static bool matches(const polynomial_t *p, const polynomial_t *wanted) {
  for (int i = 0; i < TERMS && p->known; i++) {
    if (!(fabs(p->term[i] - wanted->term[i]) <= 2e-7 * fabs(wanted->term[i]))) return false;
  }
  return p->known;
}

// Terms that cancel are not the same in floats: (y + c) - c is how scripts round y.
static polynomial_t add(const polynomial_t *a, const polynomial_t *b, double b_sign) {
  polynomial_t sum = {.known = a->known && b->known};
  for (int i = 0; i < TERMS; i++) {
    sum.known &= a->term[i] * b_sign * b->term[i] >= 0;
    sum.term[i] = a->term[i] + b_sign * b->term[i];
  }
  return sum;
}

static polynomial_t multiply(const polynomial_t *a, const polynomial_t *b) {
  polynomial_t product = {.known = a->known && b->known};
  for (int i = 0; i < TERMS && product.known; i++) {
    for (int j = 0; j < TERMS && a->term[i] != 0; j++) {
      if (b->term[j] == 0) continue;
      if (i % T + j % T >= X_TERMS || i % G / T + j % G / T >= T_TERMS || i + j >= TERMS) {
        return (polynomial_t){0};
      }
      product.term[i + j] += a->term[i] * b->term[j];
    }
  }
  return product;
}

typedef struct expansion {
  const glia_graph_t *graph;
  const glia_instruction_t *map;
  int x, t, g;  // nodes, or -1
  polynomial_t of[GLIA_MAX_NODES];
} expansion_t;

static polynomial_t expand_node(const expansion_t *e, int n) {
  const glia_node_t *node = &e->map->nodes[n];
  const polynomial_t *a = &e->of[node->arg[0]], *b = &e->of[node->arg[1]];
  polynomial_t p = {.known = true};
  if (n == e->x || n == e->t || n == e->g) {
    p.term[(n == e->x) * X + (n == e->t) * T + (n == e->g) * G] = 1;
    return p;
  }
  if (node->kind == GLIA_NODE_SCALAR && node->dtype == GLIA_F32) {
    p.term[0] = e->graph->scalars.items[node->ref].value.real;
    return p;
  }
  // Not float16's roundings: those can overflow, and infinities are kept.
  if (node->kind == GLIA_NODE_CAST && node->function == GLIA_CAST_INTERMEDIATE &&
      node->dtype == GLIA_BF16) {
    return *a;
  }
  if (node->kind != GLIA_NODE_APPLY || node->dtype != GLIA_F32) return (polynomial_t){0};
  switch (node->function) {
    case GLIA_FN_NEG: return add(&p, a, -1);
    case GLIA_FN_ADD: return add(a, b, 1);
    case GLIA_FN_SUB: return add(a, b, -1);
    case GLIA_FN_MUL: return multiply(a, b);
    case GLIA_FN_FMA: p = multiply(a, b); return add(&p, &e->of[node->arg[2]], 1);
    default: return (polynomial_t){0};
  }
}

static void expand(expansion_t *e, int node_count) {
  for (int n = 0; n < node_count; n++) e->of[n] = expand_node(e, n);
}

// Marks the nodes that `root` is made from, down to the variables.
static void find_terms(const expansion_t *e, int root, bool used[GLIA_MAX_NODES]) {
  used[root] = true;
  for (int n = root; n >= 0; n--) {
    if (!used[n] || n == e->x || n == e->g) continue;
    for (int a = 0; a < glia_node_arity(&e->map->nodes[n]); a++) {
      used[e->map->nodes[n].arg[a]] = true;
    }
  }
}

// Makes each node that expands to `wanted` the `call`. Returns whether there was one.
static bool rewrite(glia_pass_t *pass, const expansion_t *e, const polynomial_t *wanted,
                    glia_node_t call, glia_node_t *rewritten) {
  bool found = false;
  for (int n = 0; n < e->map->node_count; n++) {
    if (e->map->nodes[n].kind != GLIA_NODE_APPLY || !matches(&e->of[n], wanted)) continue;
    bool used[GLIA_MAX_NODES] = {false};
    find_terms(e, n, used);
    for (int m = 0; m < n; m++) {
      const glia_node_t *node = &e->map->nodes[m];
      if (used[m] && node->kind == GLIA_NODE_SCALAR) glia_pass_guard(pass, node->ref, -1);
    }
    rewritten[n] = call;
    found = true;
  }
  return found;
}

static bool find_x(expansion_t *e) {
  int argument = e->map->nodes[e->t].arg[0], tries = REACH;
  bool used[GLIA_MAX_NODES] = {false};
  e->x = e->g = -1;
  find_terms(e, argument, used);
  for (e->x = argument - 1; e->x >= 0 && tries > 0; e->x--) {
    if (!used[e->x] || e->map->nodes[e->x].kind == GLIA_NODE_SCALAR) continue;
    tries--;
    expand(e, argument + 1);
    if (matches(&e->of[argument], &inner)) return true;
  }
  return false;
}

static glia_node_t call(glia_function_t function, int a, int b) {
  return (glia_node_t){.kind = GLIA_NODE_APPLY,
                       .dtype = GLIA_F32,
                       .function = (uint8_t)function,
                       .arg = {(uint8_t)a, (uint8_t)b}};
}

static bool rewrite_around(glia_pass_t *pass, expansion_t *e, glia_node_t *rewritten) {
  const glia_instruction_t *map = e->map;
  expand(e, map->node_count);
  bool found = rewrite(pass, e, &gelu, call(GLIA_FN_GELU_TANH, e->x, 0), rewritten);
  // The incoming gradient is some unknown value that multiplies a known one.
  bool candidate[GLIA_MAX_NODES] = {false};
  for (int n = 0; n < map->node_count; n++) {
    const glia_node_t *node = &map->nodes[n];
    if (node->kind != GLIA_NODE_APPLY || node->function != GLIA_FN_MUL) continue;
    for (int a = 0; a < 2; a++) {
      candidate[node->arg[a]] |= !e->of[node->arg[a]].known && e->of[node->arg[!a]].known;
    }
  }
  for (e->g = 0; e->g < map->node_count; e->g++) {
    if (!candidate[e->g]) continue;
    expand(e, map->node_count);
    found |= rewrite(pass, e, &gradient, call(GLIA_FN_GELU_TANH_GRAD, e->g, e->x), rewritten);
  }
  return found;
}

static void match_in(glia_pass_t *pass, int64_t position, expansion_t *e) {
  const glia_instruction_t *instruction = e->map = glia_pass_instruction(pass, position);
  glia_draft_t rewritten, map;
  bool found = false;
  for (e->t = 0; e->t < instruction->node_count; e->t++) {
    const glia_node_t *node = &instruction->nodes[e->t];
    if (node->kind != GLIA_NODE_APPLY || node->function != GLIA_FN_TANH || !find_x(e)) continue;
    if (!found) glia_draft_copy(&rewritten, instruction);
    found |= rewrite_around(pass, e, rewritten.nodes);
  }
  if (!found) return;
  glia_group_t group;
  glia_group_open(&group, &rewritten.instruction);
  if (glia_group_finish(&group, instruction->origin, &map)) {
    glia_pass_replace(pass, position, &map.instruction);
  }
}

void glia_pass_match_gelu(glia_pass_t *pass) {
  expansion_t *e = glia_pass_alloc(pass, 1, sizeof *e);
  if (!e) return;
  e->graph = pass->graph;
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    if (glia_pass_instruction(pass, i)->opcode == GLIA_OP_MAP) match_in(pass, i, e);
  }
}
