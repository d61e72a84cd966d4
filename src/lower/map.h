// Builds one MAP instruction from expressions.
//
// A map has a shape, to which every view is broadcast, and a type in whose lane it computes: loads
// and numbers arrive in that lane. A function that the lane lacks declines the call, and a map
// without elements emits nothing.
#ifndef GLIA_LOWER_MAP_H
#define GLIA_LOWER_MAP_H

#include "lower/builder.h"

// A value at each position: the index of a node.
typedef int glia_term_t;

enum { GLIA_MAP_OUTPUTS = 6, GLIA_MAP_INPUTS = GLIA_MAX_MAP_VIEWS - GLIA_MAP_OUTPUTS };

typedef struct glia_map {
  glia_builder_t *builder;
  glia_dtype_t dtype;  // may be changed between expressions
  int ndim;
  int64_t shape[GLIA_MAX_DIMS];
  int output_count, input_count, node_count;
  // Outputs grow down from GLIA_MAP_OUTPUTS and inputs up, so that they end up side by side.
  glia_view_t views[GLIA_MAX_MAP_VIEWS];
  glia_node_t nodes[GLIA_MAX_NODES];
} glia_map_t;

void glia_map_begin(glia_map_t *m, glia_builder_t *b, const glia_view_t *shape, glia_dtype_t dtype);

// These two keep the type of the view, and take the type of `lane`.
glia_term_t glia_map_load(glia_map_t *m, const glia_view_t *view);
glia_term_t glia_map_scalar(glia_map_t *m, glia_dtype_t lane, glia_scalar_t scalar);

// A tensor or a number, in the map's lane.
glia_term_t glia_map_value(glia_map_t *m, const glia_value_t *value);

// The same, for a number that must fit the map's type.
glia_term_t glia_map_parameter(glia_map_t *m, const glia_value_t *value);

glia_term_t glia_map_cast(glia_map_t *m, glia_term_t x, glia_dtype_t dtype);
glia_term_t glia_map_apply(glia_map_t *m, glia_function_t function, glia_term_t x, glia_term_t y,
                           glia_term_t z);

// The generator's seed or offset. The call then advances the generator.
glia_term_t glia_map_random_state(glia_map_t *m, glia_scalar_role_t role);

// `view` has the map's shape. Inputs are read as they were before, however they overlap it.
void glia_map_store(glia_map_t *m, const glia_view_t *view, glia_term_t x);
void glia_map_end(glia_map_t *m);

// Stores and ends.
void glia_map_finish(glia_map_t *m, const glia_view_t *view, glia_term_t x);

// Ends by combining `x` over the dimensions along which `view` is broadcast. A sum of nothing is 0
// and a product 1; an extreme of nothing declines.
void glia_map_reduce(glia_map_t *m, const glia_view_t *view, glia_function_t function,
                     glia_term_t x);

// Declines the call, and returns a term to go on with.
static inline glia_term_t glia_map_decline(glia_map_t *m) {
  m->builder->declined = true;
  return 0;
}

// ---- Shorthand for expressions ----

static inline glia_term_t load(glia_map_t *m, const glia_view_t *view) {
  return glia_map_cast(m, glia_map_load(m, view), glia_dtype_lane(m->dtype));
}

static inline glia_term_t integer_constant(glia_map_t *m, int64_t value) {
  return glia_map_scalar(m, GLIA_I64, (glia_scalar_t){.value.integer = value});
}

static inline glia_term_t constant(glia_map_t *m, double value) {
  return glia_map_value(m, &(glia_value_t){.kind = GLIA_VALUE_REAL, .real = value});
}

// The operator's argument `i`, which is a number.
static inline glia_term_t parameter(glia_map_t *m, int i) {
  return glia_map_parameter(m, &m->builder->arguments[i]);
}

static inline glia_term_t unary(glia_map_t *m, glia_function_t function, glia_term_t x) {
  return glia_map_apply(m, function, x, 0, 0);
}

static inline glia_term_t binary(glia_map_t *m, glia_function_t function, glia_term_t x,
                                 glia_term_t y) {
  return glia_map_apply(m, function, x, y, 0);
}

static inline glia_term_t add(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_ADD, x, y);
}

static inline glia_term_t sub(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_SUB, x, y);
}

static inline glia_term_t mul(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_MUL, x, y);
}

static inline glia_term_t divide(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_DIV, x, y);
}

static inline glia_term_t square(glia_map_t *m, glia_term_t x) {
  return mul(m, x, x);
}

// x * y + z
static inline glia_term_t mul_add(glia_map_t *m, glia_term_t x, glia_term_t y, glia_term_t z) {
  return glia_map_apply(m, GLIA_FN_FMA, x, y, z);
}

static inline glia_term_t equal(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_EQ, x, y);
}

static inline glia_term_t less(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_LT, x, y);
}

static inline glia_term_t at_most(glia_map_t *m, glia_term_t x, glia_term_t y) {
  return binary(m, GLIA_FN_LE, x, y);
}

static inline glia_term_t clamp(glia_map_t *m, glia_term_t x, glia_term_t low, glia_term_t high) {
  return binary(m, GLIA_FN_MIN, binary(m, GLIA_FN_MAX, x, low), high);
}

static inline glia_term_t where(glia_map_t *m, glia_term_t condition, glia_term_t x,
                                glia_term_t y) {
  return glia_map_apply(m, GLIA_FN_SELECT, x, y, condition);
}

// 1 where `condition` holds, else 0.
static inline glia_term_t indicator(glia_map_t *m, glia_term_t condition) {
  return glia_map_cast(m, condition, glia_dtype_lane(m->dtype));
}

#endif
