// Finds a step of Adam or AdamW in a fused MAP, with the scaling of gradient clipping before it if
// there is one, and hands it to the kernel that does it in one pass (kernels/adamw.h). Coefficients
// may be any uniform expression, so no scalar is looked at.
#include "compiler/group.h"
#include "compiler/pass.h"

enum { NONE = -1 };

// Matching passes NONE along, so that one test at the end is enough.
typedef struct matcher {
  const glia_instruction_t *map;
  bool uniform[GLIA_MAX_NODES];
  int coefficients[GLIA_ADAMW_COEFFICIENTS];
} matcher_t;

// Looks through the bfloat16 rounding of a temporary.
static int unrounded(const matcher_t *m, int n) {
  const glia_node_t *node = &m->map->nodes[n];
  bool rounding = node->kind == GLIA_NODE_CAST && node->function == GLIA_CAST_INTERMEDIATE &&
                  node->dtype == GLIA_BF16;
  return rounding && !m->uniform[n] ? node->arg[0] : n;
}

// Argument `a` of node `n`, if that applies `function`.
static int argument(const matcher_t *m, int n, glia_function_t function, int a) {
  if (n == NONE) return NONE;
  const glia_node_t *node = &m->map->nodes[n];
  bool applies = node->kind == GLIA_NODE_APPLY && node->function == function;
  return applies ? unrounded(m, node->arg[a]) : NONE;
}

// For n = function(rest, coefficient): notes the coefficient and returns the rest.
static int peel(matcher_t *m, int n, glia_function_t function, int which) {
  for (int side = 1; side >= !glia_functions[function].commutes; side--) {
    int coefficient = argument(m, n, function, side);
    if (coefficient != NONE && m->uniform[coefficient]) {
      m->coefficients[which] = coefficient;
      return argument(m, n, function, !side);
    }
  }
  return NONE;
}

// The same where the coefficient may be left out, since it is 1.
static int peel_if_there(matcher_t *m, int n, glia_function_t function, int which) {
  int rest = peel(m, n, function, which);
  return rest == NONE ? n : rest;
}

// The view that node `n` loads, or NULL.
static const glia_view_t *loaded(const matcher_t *m, int n) {
  if (n == NONE || m->map->nodes[n].kind != GLIA_NODE_LOAD) return NULL;
  return &m->map->views[m->map->nodes[n].ref];
}

// Whether the MAP stores node `n` to `view`.
static bool stores(const matcher_t *m, int n, const glia_view_t *view) {
  for (int s = 0; s < m->map->node_count && view; s++) {
    const glia_node_t *node = &m->map->nodes[s];
    if (node->kind == GLIA_NODE_STORE && unrounded(m, node->arg[0]) == n &&
        glia_view_equal(&m->map->views[node->ref], view)) {
      return true;
    }
  }
  return false;
}

// Takes `param` for the new parameter, and fills in the instruction's arrays.
static bool match_update(matcher_t *m, int param, glia_view_t views[GLIA_ADAMW_ARRAYS]) {
  for (int c = 0; c < GLIA_ADAMW_COEFFICIENTS; c++) m->coefficients[c] = NONE;
  int old_param =
      peel_if_there(m, argument(m, param, GLIA_FN_ADD, 0), GLIA_FN_MUL, GLIA_ADAMW_PARAM_DECAY);
  int ratio = argument(m, param, GLIA_FN_ADD, 1);
  int mean = peel_if_there(m, argument(m, ratio, GLIA_FN_DIV, 0), GLIA_FN_MUL, GLIA_ADAMW_STEP);
  int root = peel(m, argument(m, ratio, GLIA_FN_DIV, 1), GLIA_FN_ADD, GLIA_ADAMW_EPS);
  int square =
      argument(m, peel_if_there(m, root, GLIA_FN_DIV, GLIA_ADAMW_CORRECTION), GLIA_FN_SQRT, 0);
  int grad = argument(m, mean, GLIA_FN_LERP, 1), weight = argument(m, mean, GLIA_FN_LERP, 2);
  int old_square =
      peel(m, argument(m, square, GLIA_FN_FMA, 2), GLIA_FN_MUL, GLIA_ADAMW_SQUARE_DECAY);
  if (grad == NONE || !m->uniform[weight] || argument(m, square, GLIA_FN_FMA, 1) != grad ||
      peel(m, argument(m, square, GLIA_FN_FMA, 0), GLIA_FN_MUL, GLIA_ADAMW_SQUARE_WEIGHT) != grad) {
    return false;
  }
  m->coefficients[GLIA_ADAMW_MEAN_WEIGHT] = weight;

  const glia_view_t *arrays[] = {
      loaded(m, old_param), loaded(m, argument(m, mean, GLIA_FN_LERP, 0)), loaded(m, old_square),
      loaded(m, peel_if_there(m, grad, GLIA_FN_MUL, GLIA_ADAMW_GRAD_SCALE))};
  bool stores_grad = stores(m, grad, arrays[3]);
  if (!stores(m, param, arrays[0]) || !stores(m, mean, arrays[1]) ||
      !stores(m, square, arrays[2]) || !arrays[3] || m->map->output_count != 3 + stores_grad) {
    return false;
  }
  for (int k = 0; k < GLIA_ADAMW_OUTPUTS; k++) {
    if (arrays[k]->dtype != arrays[0]->dtype || arrays[k]->stride[0] != 1 ||
        (k < 3 && glia_view_may_overlap(arrays[k], arrays[3]))) {
      return false;
    }
    views[k] = views[GLIA_ADAMW_OUTPUTS + k] = *arrays[k];
  }
  if (!stores_grad) views[3] = GLIA_NO_VIEW;
  return glia_dtype_lane(arrays[0]->dtype) == GLIA_F32;
}

// The new instruction's body is the MAP's uniform nodes.
static void replace(glia_pass_t *pass, int64_t position, const matcher_t *m, glia_draft_t *update) {
  glia_number_t attributes[GLIA_ADAMW_COEFFICIENTS];
  glia_instruction_t instruction = {.opcode = GLIA_OP_ADAMW,
                                    .output_count = GLIA_ADAMW_OUTPUTS,
                                    .view_count = GLIA_ADAMW_ARRAYS,
                                    .attribute_count = GLIA_ADAMW_COEFFICIENTS,
                                    .origin = m->map->origin,
                                    .views = update->views,
                                    .attributes = attributes,
                                    .nodes = update->nodes};
  int values[GLIA_MAX_NODES] = {0};
  for (int n = 0; n < m->map->node_count; n++) {
    if (!m->uniform[n]) continue;
    glia_node_t node = m->map->nodes[n];
    for (int a = 0; a < glia_node_arity(&node); a++) node.arg[a] = (uint8_t)values[node.arg[a]];
    if (node.kind == GLIA_NODE_LOAD) {
      if (instruction.view_count == GLIA_MAX_MAP_VIEWS) return;
      update->views[instruction.view_count] = m->map->views[node.ref];
      node.ref = instruction.view_count++;
    }
    values[n] = instruction.node_count;
    update->nodes[instruction.node_count++] = node;
  }
  for (int c = 0; c < GLIA_ADAMW_COEFFICIENTS; c++) {
    attributes[c].integer = m->coefficients[c] == NONE ? NONE : values[m->coefficients[c]];
  }
  glia_pass_replace(pass, position, &instruction);
}

void glia_pass_match_adamw(glia_pass_t *pass) {
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    const glia_instruction_t *map = glia_pass_instruction(pass, i);
    if (map->opcode != GLIA_OP_MAP || map->output_count < 3 || map->views[0].ndim != 1) continue;
    matcher_t m = {.map = map};
    glia_draft_t update;
    glia_find_uniform_nodes(map, m.uniform);
    for (int n = 0; n < map->node_count; n++) {
      if (map->nodes[n].kind == GLIA_NODE_STORE &&
          match_update(&m, unrounded(&m, map->nodes[n].arg[0]), update.views)) {
        replace(pass, i, &m, &update);
        break;
      }
    }
  }
}
