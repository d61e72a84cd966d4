#include "lower/map.h"

void glia_map_begin(glia_map_t *m, glia_builder_t *b, const glia_view_t *shape,
                    glia_dtype_t dtype) {
  m->builder = b;
  m->dtype = dtype;
  m->ndim = shape->ndim;
  memcpy(m->shape, shape->shape, sizeof m->shape);
  m->output_count = m->input_count = m->node_count = 0;
  m->nodes[0] = (glia_node_t){0};  // what a declined term refers to
}

static glia_term_t push(glia_map_t *m, glia_node_t node) {
  if (m->node_count == GLIA_MAX_NODES) return glia_map_decline(m);
  m->nodes[m->node_count] = node;
  return m->node_count++;
}

static glia_dtype_t lane_of(const glia_map_t *m, glia_term_t x) {
  return glia_dtype_lane(m->nodes[x].dtype);
}

// Until the map ends, a node refers to its view by the place in m->views.
glia_term_t glia_map_load(glia_map_t *m, const glia_view_t *view) {
  if (m->input_count == GLIA_MAP_INPUTS) return glia_map_decline(m);
  int place = GLIA_MAP_OUTPUTS + m->input_count++;
  m->views[place] = *view;
  if (!glia_view_broadcast(&m->views[place], m->ndim, m->shape)) return glia_map_decline(m);
  return push(m, (glia_node_t){.kind = GLIA_NODE_LOAD, .dtype = view->dtype, .ref = place});
}

glia_term_t glia_map_scalar(glia_map_t *m, glia_dtype_t lane, glia_scalar_t scalar) {
  int32_t ref = glia_graph_add_scalar(m->builder->graph, scalar);
  return push(m, (glia_node_t){.kind = GLIA_NODE_SCALAR, .dtype = (uint8_t)lane, .ref = ref});
}

glia_term_t glia_map_value(glia_map_t *m, const glia_value_t *value) {
  if (tensor_of(value)) return load(m, value->tensor);
  if (!is_number(value)) return glia_map_decline(m);
  glia_dtype_t lane = glia_dtype_lane(m->dtype);
  glia_scalar_t scalar = {.role = GLIA_SCALAR_PLAIN};
  if (is_float(lane)) {
    scalar.value.real = real_of(value);
  } else if (lane == GLIA_BOOL) {
    scalar.value.integer = real_of(value) != 0;
  } else if (glia_number_fits(value, GLIA_I64)) {
    scalar.value.integer = is_real(value) ? (int64_t)value->real : value->integer;
  } else {
    return glia_map_decline(m);
  }
  return glia_map_scalar(m, lane, scalar);
}

glia_term_t glia_map_parameter(glia_map_t *m, const glia_value_t *value) {
  if (is_number(value) && !glia_number_fits(value, m->dtype)) return glia_map_decline(m);
  return glia_map_value(m, value);
}

glia_term_t glia_map_cast(glia_map_t *m, glia_term_t x, glia_dtype_t dtype) {
  if (dtype == m->nodes[x].dtype || dtype == lane_of(m, x)) return x;
  return push(m,
              (glia_node_t){.kind = GLIA_NODE_CAST, .dtype = (uint8_t)dtype, .arg = {(uint8_t)x}});
}

glia_term_t glia_map_apply(glia_map_t *m, glia_function_t function, glia_term_t x, glia_term_t y,
                           glia_term_t z) {
  glia_dtype_t lane = lane_of(m, x);
  if (!(glia_functions[function].lanes >> lane & 1)) return glia_map_decline(m);
  return push(m, (glia_node_t){.kind = GLIA_NODE_APPLY,
                               .dtype = (uint8_t)glia_function_result(function, lane),
                               .function = (uint8_t)function,
                               .arg = {(uint8_t)x, (uint8_t)y, (uint8_t)z}});
}

glia_term_t glia_map_random_state(glia_map_t *m, glia_scalar_role_t role) {
  const glia_random_state_t *state = m->builder->call->random;
  uint64_t value = role == GLIA_SCALAR_SEED ? state->seed : state->offset;
  m->builder->drew = true;
  return glia_map_scalar(m, GLIA_I64, (glia_scalar_t){{.integer = (int64_t)value}, role});
}

static void add_output(glia_map_t *m, const glia_view_t *view, glia_term_t x, glia_node_t node) {
  if (m->output_count == GLIA_MAP_OUTPUTS) {
    glia_map_decline(m);
    return;
  }
  node.dtype = view->dtype;
  node.arg[0] = (uint8_t)glia_map_cast(m, x, glia_dtype_lane(view->dtype));
  node.ref = GLIA_MAP_OUTPUTS - ++m->output_count;
  m->views[node.ref] = *view;
  push(m, node);
}

void glia_map_store(glia_map_t *m, const glia_view_t *view, glia_term_t x) {
  bool fits = view->ndim == m->ndim;
  for (int d = 0; fits && d < m->ndim; d++) fits = view->shape[d] == m->shape[d];
  if (!fits) glia_map_decline(m);
  add_output(m, view, x, (glia_node_t){.kind = GLIA_NODE_STORE});
}

// An output that is an argument may overlap anything. Inputs in its way are copied aside first.
static void resolve_overlaps(glia_map_t *m, int place) {
  const glia_view_t *output = &m->views[place];
  for (int i = place + 1; i < GLIA_MAP_OUTPUTS + m->input_count; i++) {
    glia_view_t *other = &m->views[i];
    if (!glia_view_may_overlap(output, other)) continue;
    if (i < GLIA_MAP_OUTPUTS) {
      glia_map_decline(m);
    } else if (!glia_view_equal(output, other)) {
      *other = glia_build_clone(m->builder, other, other->dtype);
    }
  }
}

void glia_map_end(glia_map_t *m) {
  glia_builder_t *b = m->builder;
  int first = GLIA_MAP_OUTPUTS - m->output_count;
  if (b->declined || b->graph->out_of_memory || is_empty(&m->views[first])) return;
  for (int place = first; place < GLIA_MAP_OUTPUTS; place++) {
    if (m->views[place].buffer < b->first_new_buffer) resolve_overlaps(m, place);
  }
  for (int n = 0; n < m->node_count; n++) {
    glia_node_t *node = &m->nodes[n];
    if (node->kind == GLIA_NODE_LOAD || glia_node_writes(node)) node->ref -= first;
  }
  glia_graph_append(b->graph, &(glia_instruction_t){.opcode = GLIA_OP_MAP,
                                                    .output_count = m->output_count,
                                                    .view_count = m->output_count + m->input_count,
                                                    .node_count = m->node_count,
                                                    .origin = b->call->op,
                                                    .views = &m->views[first],
                                                    .nodes = m->nodes});
}

void glia_map_finish(glia_map_t *m, const glia_view_t *view, glia_term_t x) {
  glia_map_store(m, view, x);
  glia_map_end(m);
}

void glia_map_reduce(glia_map_t *m, const glia_view_t *view, glia_function_t function,
                     glia_term_t x) {
  glia_view_t spread = *view;
  bool has_identity = function == GLIA_FN_ADD || function == GLIA_FN_MUL;
  if (!glia_view_broadcast(&spread, m->ndim, m->shape) ||
      !(glia_functions[function].lanes >> glia_dtype_lane(view->dtype) & 1) ||
      (is_empty(&spread) && !has_identity)) {
    glia_map_decline(m);
  } else if (is_empty(&spread)) {
    glia_build_fill(m->builder, view, function == GLIA_FN_MUL);
  } else if (glia_view_count(&spread) == glia_view_count(view)) {
    glia_map_finish(m, &spread, x);
  } else {
    add_output(m, &spread, x,
               (glia_node_t){.kind = GLIA_NODE_REDUCE, .function = (uint8_t)function});
    glia_map_end(m);
  }
}
