// The fused optimizers, as one MAP per parameter, and the operators of gradient scaling.
//
// The compiler matches the plain Adam body to its kernel, so the shape of that expression matters.
#include <math.h>

#include "lower/map.h"
#include "lower/operators.h"

// The update of one parameter. Both optimizers' arguments start with the lists of parameters and
// gradients, and end with grad_scale and found_inf.
typedef struct update {
  glia_map_t map;
  int64_t index;      // in the lists
  bool may_skip;      // found_inf is given
  glia_term_t skips;  // and is 1
} update_t;

static const glia_view_t *item(const glia_builder_t *b, int list, int64_t index) {
  const glia_value_t *items = &b->arguments[list];
  return index < items->count ? tensor_of(&items->items[index]) : NULL;
}

// Whether the first `count` lists pair off into tensors of one float type and shape.
static bool lists_agree(const glia_builder_t *b, int count) {
  for (int list = 0; list < count; list++) {
    REQUIRE(b->arguments[list].count == b->arguments[0].count);
    for (int64_t i = 0; i < b->arguments[0].count; i++) {
      const glia_view_t *first = item(b, 0, i), *other = item(b, list, i);
      REQUIRE(first && other && is_float(first->dtype) && other->dtype == first->dtype);
      REQUIRE(glia_view_same_shape(first, other) && !glia_view_may_overlap_itself(other));
    }
  }
  return true;
}

// A number, or a tensor of one element, in the map's lane.
static glia_term_t single(glia_map_t *m, const glia_value_t *value) {
  if (!tensor_of(value)) return glia_map_value(m, value);
  if (glia_view_count(value->tensor) != 1) return glia_map_decline(m);
  glia_view_t element = *value->tensor;
  element.ndim = 0;
  return load(m, &element);
}

static void begin_update(update_t *u, glia_builder_t *b, int64_t index) {
  glia_map_t *m = &u->map;
  glia_map_begin(m, b, item(b, 0, index), item(b, 0, index)->dtype);
  const glia_value_t *found_inf = &b->arguments[b->argument_count - 1];
  u->index = index;
  u->may_skip = !is_none(found_inf);
  u->skips = u->may_skip ? equal(m, single(m, found_inf), constant(m, 1)) : 0;
}

static glia_term_t load_state(update_t *u, int list) {
  return load(&u->map, item(u->map.builder, list, u->index));
}

static void store_state(update_t *u, int list, glia_term_t before, glia_term_t after) {
  glia_map_t *m = &u->map;
  glia_map_store(m, item(m->builder, list, u->index),
                 u->may_skip ? where(m, u->skips, before, after) : after);
}

// The gradient to descend along. It is unscaled in place.
static glia_term_t load_gradient(update_t *u, bool maximize) {
  glia_map_t *m = &u->map;
  const glia_value_t *scale = &m->builder->arguments[m->builder->argument_count - 2];
  glia_term_t grad = load_state(u, 1);
  if (!is_none(scale)) {
    glia_term_t unscaled = divide(m, grad, single(m, scale));
    store_state(u, 1, grad, unscaled);
    grad = unscaled;
  }
  return maximize ? unary(m, GLIA_FN_NEG, grad) : grad;
}

// The arguments of _fused_adam_.
enum {
  PARAMS,
  GRADS,
  MEANS,
  SQUARES,
  PEAKS,
  STEPS,
  RATE,
  BETA1,
  BETA2,
  DECAY,
  EPS,
  AMSGRAD,
  MAXIMIZE
};

enum { ADAM, ADAMW };

typedef struct adam_coefficients {
  glia_term_t decay, step, correction;
} adam_coefficients_t;

// In float64, since 1 - beta^step cancels.
static adam_coefficients_t adam_coefficients(update_t *u) {
  glia_map_t *m = &u->map;
  const glia_builder_t *b = m->builder;
  glia_dtype_t dtype = m->dtype, lane = glia_dtype_lane(dtype);
  m->dtype = GLIA_F64;
  glia_term_t one = constant(m, 1), rate = single(m, &b->arguments[RATE]);
  glia_term_t count = single(m, &b->arguments[STEPS].items[u->index]);
  glia_term_t step =
      divide(m, rate, sub(m, binary(m, GLIA_FN_POW, parameter(m, BETA1), count), one));
  glia_term_t square_bias = sub(m, one, binary(m, GLIA_FN_POW, parameter(m, BETA2), count));
  adam_coefficients_t result = {
      .step = glia_map_cast(m, step, lane),
      .correction = glia_map_cast(m, unary(m, GLIA_FN_SQRT, square_bias), lane),
  };
  glia_term_t decay = one;
  if (b->row->variant == ADAMW) decay = sub(m, one, mul(m, rate, parameter(m, DECAY)));
  result.decay = glia_map_cast(m, decay, lane);
  m->dtype = dtype;
  return result;
}

static void update_by_adam(glia_builder_t *b, int64_t index) {
  update_t u;
  glia_map_t *m = &u.map;
  begin_update(&u, b, index);
  adam_coefficients_t c = adam_coefficients(&u);
  glia_term_t param = load_state(&u, PARAMS), grad = load_gradient(&u, integer_at(b, MAXIMIZE));
  if (b->row->variant == ADAM && real_at(b, DECAY) != 0) {
    grad = mul_add(m, parameter(m, DECAY), param, grad);
  }

  glia_term_t old_mean = load_state(&u, MEANS), old_square = load_state(&u, SQUARES);
  glia_term_t mean =
      glia_map_apply(m, GLIA_FN_LERP, old_mean, grad, constant(m, 1 - real_at(b, BETA1)));
  glia_term_t second = mul_add(m, mul(m, constant(m, 1 - real_at(b, BETA2)), grad), grad,
                               mul(m, old_square, parameter(m, BETA2)));
  store_state(&u, MEANS, old_mean, mean);
  store_state(&u, SQUARES, old_square, second);
  if (integer_at(b, AMSGRAD)) {
    glia_term_t old_peak = load_state(&u, PEAKS);
    second = binary(m, GLIA_FN_MAX, old_peak, second);
    store_state(&u, PEAKS, old_peak, second);
  }

  glia_term_t spread =
      add(m, divide(m, unary(m, GLIA_FN_SQRT, second), c.correction), parameter(m, EPS));
  glia_term_t change = divide(m, mul(m, c.step, mean), spread);
  store_state(&u, PARAMS, param, add(m, mul(m, param, c.decay), change));
  glia_map_end(m);
}

static bool lower_adam(glia_builder_t *b) {
  int64_t count = b->arguments[PARAMS].count;
  REQUIRE(lists_agree(b, integer_at(b, AMSGRAD) ? PEAKS + 1 : PEAKS));
  REQUIRE(b->arguments[STEPS].count == count);
  REQUIRE(integer_at(b, AMSGRAD) || b->arguments[PEAKS].count == 0);
  for (int64_t i = 0; i < count; i++) update_by_adam(b, i);
  return true;
}

// The arguments of _fused_sgd_, after the parameters and gradients.
enum {
  VELOCITIES = 2,
  SGD_DECAY,
  MOMENTUM,
  SGD_RATE,
  DAMPENING,
  NESTEROV,
  SGD_MAXIMIZE,
  IS_FIRST_STEP
};

static void update_by_sgd(glia_builder_t *b, int64_t index) {
  update_t u;
  glia_map_t *m = &u.map;
  begin_update(&u, b, index);
  glia_term_t param = load_state(&u, PARAMS), grad = load_gradient(&u, integer_at(b, SGD_MAXIMIZE));
  if (real_at(b, SGD_DECAY) != 0) grad = mul_add(m, parameter(m, SGD_DECAY), param, grad);
  if (real_at(b, MOMENTUM) != 0) {
    glia_term_t before = load_state(&u, VELOCITIES), velocity = grad;
    if (!integer_at(b, IS_FIRST_STEP)) {
      velocity = mul_add(m, constant(m, 1 - real_at(b, DAMPENING)), grad,
                         mul(m, before, parameter(m, MOMENTUM)));
    }
    store_state(&u, VELOCITIES, before, velocity);
    grad = integer_at(b, NESTEROV) ? mul_add(m, parameter(m, MOMENTUM), velocity, grad) : velocity;
  }
  glia_term_t step = unary(m, GLIA_FN_NEG, single(m, &b->arguments[SGD_RATE]));
  store_state(&u, PARAMS, param, mul_add(m, step, grad, param));
  glia_map_end(m);
}

static bool lower_sgd(glia_builder_t *b) {
  bool has_momentum = real_at(b, MOMENTUM) != 0;
  REQUIRE(lists_agree(b, VELOCITIES + has_momentum));
  REQUIRE(has_momentum || b->arguments[VELOCITIES].count == 0);
  for (int64_t i = 0; i < b->arguments[PARAMS].count; i++) update_by_sgd(b, i);
  return true;
}

// Gives argument `i`, which must be one element of `dtype`, without dimensions.
static bool read_element(const glia_builder_t *b, int i, glia_dtype_t dtype, glia_view_t *out) {
  const glia_view_t *given = tensor_at(b, i);
  REQUIRE(given && given->dtype == dtype && glia_view_count(given) == 1);
  *out = *given;
  out->ndim = 0;
  return true;
}

static glia_term_t is_finite(glia_map_t *m, glia_term_t x) {
  return less(m, unary(m, GLIA_FN_ABS, x), constant(m, INFINITY));
}

// (grads, found_inf, inverse_scale)
static bool lower_unscale(glia_builder_t *b) {
  glia_view_t found, inverse;
  REQUIRE(read_element(b, 1, GLIA_F32, &found) && read_element(b, 2, GLIA_F32, &inverse));
  REQUIRE(lists_agree(b, 1));
  for (int64_t i = 0; i < b->arguments[0].count; i++) {
    const glia_view_t *grad = item(b, 0, i);
    if (is_empty(grad)) continue;
    glia_view_t finite = glia_build_temporary(b, scalar_layout(GLIA_BOOL));
    glia_map_t m;
    glia_map_begin(&m, b, grad, grad->dtype);
    glia_map_reduce(&m, &finite, GLIA_FN_MIN, is_finite(&m, load(&m, grad)));
    glia_map_begin(&m, b, grad, grad->dtype);
    glia_map_finish(&m, grad, mul(&m, load(&m, grad), load(&m, &inverse)));
    glia_map_begin(&m, b, &found, GLIA_F32);
    glia_map_finish(&m, &found,
                    where(&m, glia_map_load(&m, &finite), load(&m, &found), constant(&m, 1)));
  }
  return true;
}

// (scale, good_steps, found_inf, growth, backoff, interval)
static bool lower_update_scale(glia_builder_t *b) {
  glia_view_t scale, good_steps, found;
  REQUIRE(read_element(b, 0, GLIA_F32, &scale) && read_element(b, 1, GLIA_I32, &good_steps));
  REQUIRE(read_element(b, 2, GLIA_F32, &found));
  glia_map_t m;
  glia_map_begin(&m, b, &scale, GLIA_F64);
  glia_term_t overflowed = glia_map_cast(&m, glia_map_load(&m, &found), GLIA_BOOL);
  glia_term_t steps = add(&m, glia_map_load(&m, &good_steps), integer_constant(&m, 1));
  glia_term_t due = equal(&m, steps, integer_constant(&m, integer_at(b, 5)));
  glia_term_t restarts = binary(&m, GLIA_FN_OR, overflowed, due);
  glia_map_store(&m, &good_steps, where(&m, restarts, integer_constant(&m, 0), steps));

  glia_term_t old = load(&m, &scale), grown = mul(&m, old, parameter(&m, 3));
  glia_term_t fits = at_most(&m, grown, constant(&m, glia_largest_value(GLIA_F32)));
  glia_term_t kept = where(&m, binary(&m, GLIA_FN_AND, due, fits), grown, old);
  glia_map_finish(&m, &scale, where(&m, overflowed, mul(&m, old, parameter(&m, 4)), kept));
  return true;
}

// These write their arguments themselves, and so have no destination.
static const glia_operator_t rows[] = {
    ROW("_fused_adam_", GLIA_NEW, lower_adam, ADAM),
    ROW("_fused_adam_.tensor_lr", GLIA_NEW, lower_adam, ADAM),
    ROW("_fused_adamw_", GLIA_NEW, lower_adam, ADAMW),
    ROW("_fused_adamw_.tensor_lr", GLIA_NEW, lower_adam, ADAMW),
    ROW("_fused_sgd_", GLIA_NEW, lower_sgd, 0),
    ROW("_fused_sgd_.tensor_lr", GLIA_NEW, lower_sgd, 0),
    ROW("_amp_foreach_non_finite_check_and_unscale_", GLIA_NEW, lower_unscale, 0),
    ROW("_amp_update_scale_", GLIA_NEW, lower_update_scale, 0),
};

const glia_family_t glia_optimizer_family = {rows, GLIA_COUNT(rows)};
