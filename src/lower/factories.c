// Operators whose values come from numbers and positions: fills, ranges and triangles.
//
// zeros, ones, full and their like reach the device as an empty tensor and a fill.
#include <math.h>

#include "lower/map.h"
#include "lower/operators.h"

static bool lower_fill(glia_builder_t *b) {
  const glia_view_t *value = tensor_at(b, 1);
  REQUIRE(!value || value->ndim == 0);
  glia_map_t m;
  glia_map_begin(&m, b, b->destination, b->destination->dtype);
  glia_map_finish(&m, b->destination, parameter(&m, 1));
  return true;
}

static bool lower_zero(glia_builder_t *b) {
  glia_build_fill(b, b->destination, 0);
  return true;
}

// The options end a factory's arguments.
static bool read_options(const glia_builder_t *b, glia_dtype_t *dtype) {
  return glia_read_options(&b->arguments[b->argument_count - 4], dtype);
}

// The variant counts the numbers given: (end), (start, end) or (start, end, step).
static bool lower_arange(glia_builder_t *b) {
  glia_value_t start = {.kind = GLIA_VALUE_INT, .integer = 0};
  glia_value_t step = {.kind = GLIA_VALUE_INT, .integer = 1};
  glia_value_t end = b->arguments[b->row->variant > 1];
  if (b->row->variant > 1) start = b->arguments[0];
  if (b->row->variant > 2) step = b->arguments[2];
  bool integral = !is_real(&start) && !is_real(&end) && !is_real(&step);
  glia_dtype_t dtype = integral ? GLIA_I64 : b->call->default_float;
  REQUIRE(read_options(b, &dtype) && dtype != GLIA_BOOL && (integral || is_float(dtype)));

  // Below this size the length is exact in float64.
  const double limit = 0x1p51;
  REQUIRE(!integral || (fabs(real_of(&start)) < limit && fabs(real_of(&end)) < limit));
  REQUIRE(real_of(&step) != 0 && isfinite(real_of(&step)));
  double steps = (real_of(&end) - real_of(&start)) / real_of(&step);
  REQUIRE(steps >= 0 && steps < limit);

  glia_view_t result = glia_build_result(b, 0, GLIA_LAYOUT(dtype, (int64_t)ceil(steps)));
  glia_view_t positions = glia_view_positions(&result);
  glia_map_t m;
  glia_map_begin(&m, b, &result, integral ? GLIA_I64 : GLIA_F64);
  glia_term_t distance = mul(&m, load(&m, &positions), glia_map_value(&m, &step));
  glia_term_t value = add(&m, distance, glia_map_value(&m, &start));
  glia_map_finish(&m, &result, glia_map_cast(&m, value, dtype));
  return true;
}

// Each element's column less its row.
static glia_term_t diagonal_of(glia_map_t *m) {
  glia_view_t diagonals = {.buffer = GLIA_POSITIONS,
                           .dtype = GLIA_I64,
                           .ndim = 2,
                           .shape = {m->shape[m->ndim - 2], m->shape[m->ndim - 1]},
                           .stride = {-1, 1}};
  return glia_map_load(m, &diagonals);
}

// The variant is the argument that gives the columns.
static bool lower_eye(glia_builder_t *b) {
  const int64_t shape[] = {integer_at(b, 0), integer_at(b, b->row->variant)};
  glia_dtype_t dtype = b->call->default_float;
  REQUIRE(read_options(b, &dtype) && glia_shape_is_sane(2, shape));
  glia_view_t result = glia_build_result(b, 0, GLIA_LAYOUT(dtype, shape[0], shape[1]));
  glia_map_t m;
  glia_map_begin(&m, b, &result, dtype);
  glia_map_finish(&m, &result, equal(&m, diagonal_of(&m), integer_constant(&m, 0)));
  return true;
}

enum { LOWER, UPPER };

static bool lower_triangle(glia_builder_t *b) {
  const glia_view_t *x = tensor_at(b, 0);
  REQUIRE(x && x->ndim >= 2);
  glia_view_t result = glia_build_mapped_result(b, glia_layout_contiguous(x, x->dtype));
  glia_map_t m;
  glia_map_begin(&m, b, x, x->dtype);
  glia_term_t diagonal = diagonal_of(&m), edge = integer_constant(&m, integer_at(b, 1));
  glia_term_t kept =
      b->row->variant == LOWER ? at_most(&m, diagonal, edge) : at_most(&m, edge, diagonal);
  glia_map_finish(&m, &result, where(&m, kept, load(&m, x), constant(&m, 0)));
  return true;
}

static const glia_operator_t rows[] = {
    ROW("fill_.Scalar", GLIA_IN_PLACE, lower_fill, 0),
    ROW("fill_.Tensor", GLIA_IN_PLACE, lower_fill, 0),
    ROW("zero_", GLIA_IN_PLACE, lower_zero, 0),
    ROW("_foreach_zero_", GLIA_FOREACH | GLIA_IN_PLACE, lower_zero, 0),
    ROW("arange", GLIA_NEW, lower_arange, 1),
    ROW("arange.start", GLIA_NEW, lower_arange, 2),
    ROW("arange.start_step", GLIA_NEW, lower_arange, 3),
    ROW("eye", GLIA_NEW, lower_eye, 0),
    ROW("eye.m", GLIA_NEW, lower_eye, 1),
    ROW_AND_OUT("tril", "tril.out", lower_triangle, LOWER),
    ROW("tril_", GLIA_IN_PLACE, lower_triangle, LOWER),
    ROW_AND_OUT("triu", "triu.out", lower_triangle, UPPER),
    ROW("triu_", GLIA_IN_PLACE, lower_triangle, UPPER),
};

const glia_family_t glia_factory_family = {rows, GLIA_COUNT(rows)};
