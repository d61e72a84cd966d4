// Reductions and scans. Those with several steps keep what lies between them in the lane type.
#include <math.h>

#include "lower/map.h"
#include "lower/mean.h"
#include "lower/operators.h"

typedef struct reduction {
  glia_builder_t *builder;
  const glia_view_t *x;
  glia_view_t kept;      // the shape of x, with 1 for each reduced dimension
  glia_view_t returned;  // the same, without those unless keepdim
  int64_t count;         // of the elements that go into each result
} reduction_t;

// `dims` and `keepdim` are the places of those arguments; overloads that reduce everything end
// before them, or give `dims` as 0.
static bool plan(glia_builder_t *b, int dims, int keepdim, reduction_t *r) {
  const glia_view_t *x = tensor_at(b, 0);
  REQUIRE(x);
  bool has_dims = dims > 0 && is_given(b, dims) && b->arguments[dims].kind != GLIA_VALUE_DTYPE;
  int set = has_dims ? glia_dim_set(&b->arguments[dims], x->ndim) : 0;
  REQUIRE(set >= 0);
  bool keeps = dims > 0 && is_given(b, keepdim) && integer_at(b, keepdim);
  r->builder = b;
  r->x = x;
  r->kept = r->returned = *x;
  r->returned.ndim = 0;
  r->count = 1;
  for (int d = 0; d < x->ndim; d++) {
    bool reduced = set == 0 || set >> d & 1;
    if (reduced) {
      r->count *= x->shape[d];
      r->kept.shape[d] = 1;
    }
    if (keeps || !reduced) r->returned.shape[r->returned.ndim++] = r->kept.shape[d];
  }
  return true;
}

// These two have the kept shape, and so broadcast against x.
static glia_view_t result_of(const reduction_t *r, int index, glia_dtype_t dtype) {
  glia_view_t result =
      glia_build_result(r->builder, index, glia_layout_contiguous(&r->returned, dtype));
  return glia_build_reshaped(r->builder, &result, r->kept);
}

static glia_view_t partial_of(const reduction_t *r, glia_dtype_t dtype) {
  return glia_build_temporary(r->builder, glia_layout_contiguous(&r->kept, glia_dtype_lane(dtype)));
}

// Begins a map over x, and gives x converted to `dtype`.
static glia_term_t begin_over_input(glia_map_t *m, const reduction_t *r, glia_dtype_t dtype) {
  glia_map_begin(m, r->builder, r->x, dtype);
  return glia_map_cast(m, glia_map_load(m, r->x), dtype);
}

static void reduce_input(const reduction_t *r, const glia_view_t *to, glia_function_t function,
                         glia_dtype_t dtype) {
  glia_map_t m;
  glia_map_reduce(&m, to, function, begin_over_input(&m, r, dtype));
}

// The dtype argument, which comes last; by default integers accumulate in int64.
static glia_dtype_t accumulated_type(const glia_builder_t *b, const glia_view_t *x) {
  return dtype_or(&b->arguments[b->argument_count - 1], is_float(x->dtype) ? x->dtype : GLIA_I64);
}

// The variant of these three is the function that combines.
static bool lower_accumulation(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 2, &r));
  glia_view_t result = result_of(&r, 0, accumulated_type(b, r.x));
  reduce_input(&r, &result, b->row->variant, result.dtype);
  return true;
}

static bool lower_extreme(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 2, &r));
  glia_view_t result = result_of(&r, 0, r.x->dtype);
  reduce_input(&r, &result, b->row->variant, result.dtype);
  return true;
}

static bool lower_quantifier(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 2, &r));
  // Here alone an empty list of dimensions reduces none.
  REQUIRE(!is_given(b, 1) || b->arguments[1].kind != GLIA_VALUE_LIST || b->arguments[1].count > 0);
  glia_view_t result = result_of(&r, 0, r.x->dtype == GLIA_U8 ? GLIA_U8 : GLIA_BOOL);
  if (is_empty(r.x)) {
    glia_build_fill(b, &result, b->row->variant == GLIA_FN_MIN);
  } else {
    reduce_input(&r, &result, b->row->variant, GLIA_BOOL);
  }
  return true;
}

static bool lower_mean(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 2, &r) && is_float(accumulated_type(b, r.x)));
  glia_view_t mean = result_of(&r, 0, accumulated_type(b, r.x));
  glia_view_t total = partial_of(&r, mean.dtype);
  reduce_input(&r, &total, GLIA_FN_ADD, total.dtype);
  glia_map_t m;
  glia_map_begin(&m, b, &mean, mean.dtype);
  glia_map_finish(&m, &mean, divide(&m, load(&m, &total), constant(&m, (double)r.count)));
  return true;
}

enum { ROOT = 1, WITH_MEAN = 2 };

// (x, dims, correction, keepdim), in two passes. Like the CPU's kernel it works in float64, where
// the square of a float32 neither overflows nor vanishes.
static bool lower_variance(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 3, &r) && is_float(r.x->dtype) && !is_empty(r.x));
  double freedom = (double)r.count - (is_given(b, 2) ? real_at(b, 2) : 1);
  REQUIRE(freedom > 0);  // PyTorch warns
  glia_view_t mean = glia_build_exact_mean(b, r.x, &r.kept), total = partial_of(&r, GLIA_F64);
  glia_map_t m;
  glia_term_t x = begin_over_input(&m, &r, GLIA_F64);
  glia_map_reduce(&m, &total, GLIA_FN_ADD, square(&m, sub(&m, x, load(&m, &mean))));

  glia_view_t result = result_of(&r, 0, r.x->dtype);
  glia_map_begin(&m, b, &result, GLIA_F64);
  glia_term_t variance = divide(&m, load(&m, &total), constant(&m, freedom));
  glia_map_finish(&m, &result,
                  b->row->variant & ROOT ? unary(&m, GLIA_FN_SQRT, variance) : variance);
  if (b->row->variant & WITH_MEAN) {
    result = result_of(&r, 1, r.x->dtype);
    glia_build_copy(b, &result, &mean);
  }
  return true;
}

// (x, order, dims, keepdim, dtype), or in the _foreach_ form (x, order, dtype).
static bool lower_vector_norm(glia_builder_t *b) {
  bool each = b->row->form & GLIA_FOREACH;
  reduction_t r;
  REQUIRE(plan(b, each ? 0 : 2, 3, &r) && is_float(r.x->dtype));
  glia_dtype_t dtype = dtype_or(&b->arguments[each ? 2 : 4], r.x->dtype);
  double order = real_at(b, 1);
  REQUIRE(glia_promote(dtype, r.x->dtype) == dtype && !isnan(order));
  REQUIRE(!is_empty(r.x) || (order >= 0 && isfinite(order)));
  glia_view_t result = result_of(&r, 0, dtype);

  glia_map_t m;
  glia_term_t x = begin_over_input(&m, &r, dtype);
  if (order == 0) {
    glia_map_reduce(&m, &result, GLIA_FN_ADD, binary(&m, GLIA_FN_NE, x, constant(&m, 0)));
  } else if (isinf(order)) {
    glia_map_reduce(&m, &result, order > 0 ? GLIA_FN_MAX : GLIA_FN_MIN, unary(&m, GLIA_FN_ABS, x));
  } else if (order == 1 || r.count == 1) {
    glia_map_reduce(&m, &result, GLIA_FN_ADD, unary(&m, GLIA_FN_ABS, x));
  } else {
    glia_view_t total = partial_of(&r, dtype);
    x = order == 2 ? square(&m, x)
                   : binary(&m, GLIA_FN_POW, unary(&m, GLIA_FN_ABS, x), constant(&m, order));
    glia_map_reduce(&m, &total, GLIA_FN_ADD, x);
    glia_map_begin(&m, b, &result, dtype);
    x = load(&m, &total);
    x = order == 2 ? unary(&m, GLIA_FN_SQRT, x)
                   : binary(&m, GLIA_FN_POW, x, constant(&m, 1 / order));
    glia_map_finish(&m, &result, x);
  }
  return true;
}

static bool lower_logsumexp(glia_builder_t *b) {
  reduction_t r;
  REQUIRE(plan(b, 1, 2, &r) && b->arguments[1].count > 0);
  glia_dtype_t dtype = is_float(r.x->dtype) ? r.x->dtype : b->call->default_float;
  glia_view_t largest = partial_of(&r, dtype), total = partial_of(&r, dtype);
  reduce_input(&r, &largest, GLIA_FN_MAX, dtype);
  glia_map_t m;
  glia_term_t x = begin_over_input(&m, &r, dtype);
  x = unary(&m, GLIA_FN_EXP, sub(&m, x, glia_map_load_shift(&m, &largest)));
  glia_map_reduce(&m, &total, GLIA_FN_ADD, x);

  glia_view_t result = result_of(&r, 0, dtype);
  glia_map_begin(&m, b, &result, dtype);
  x = unary(&m, GLIA_FN_LOG, load(&m, &total));
  glia_map_finish(&m, &result, add(&m, x, glia_map_load_shift(&m, &largest)));
  return true;
}

// The [outer, length, inner] shape of a scan along the dimension that argument 1 names, or along
// all elements if it names none.
static bool find_scan_shape(const glia_builder_t *b, const glia_view_t *x, glia_view_t *shape) {
  int first = is_given(b, 1) ? glia_wrap_dim(integer_at(b, 1), x->ndim) : 0;
  REQUIRE(first >= 0);
  int end = is_given(b, 1) && x->ndim > 0 ? first + 1 : x->ndim;
  *shape = GLIA_LAYOUT(x->dtype, count_between(x, 0, first), count_between(x, first, end),
                       count_between(x, end, x->ndim));
  return true;
}

// Makes result `index` the places of the extremes.
static bool find_extremes(glia_builder_t *b, int index) {
  reduction_t r;
  glia_view_t shape;
  REQUIRE(plan(b, 1, 2, &r) && r.count > 0 && find_scan_shape(b, r.x, &shape));
  glia_view_t places = result_of(&r, index, GLIA_I64);
  places = glia_build_reshaped(b, &places, GLIA_LAYOUT(GLIA_I64, shape.shape[0], shape.shape[2]));
  glia_view_t x = glia_build_converted(b, r.x, r.x->dtype == GLIA_BOOL ? GLIA_U8 : r.x->dtype);
  x = glia_build_reshaped(b, &x, shape);
  glia_build(b, (glia_instruction_t){GLIA_OP_ARG_EXTREME, VIEWS(1, places, x),
                                     ATTRIBUTES({b->row->variant == GLIA_FN_MAX})});
  return true;
}

static bool lower_arg_extreme(glia_builder_t *b) {
  return find_extremes(b, 0) && tensor_at(b, 0)->dtype != GLIA_BOOL;
}

static bool lower_extreme_and_place(glia_builder_t *b) {
  return lower_extreme(b) && find_extremes(b, 1);
}

static bool lower_cumsum(glia_builder_t *b) {
  const glia_view_t *x = tensor_at(b, 0);
  glia_view_t shape;
  REQUIRE(x && find_scan_shape(b, x, &shape));
  glia_dtype_t dtype = accumulated_type(b, x);
  REQUIRE(dtype != GLIA_BOOL);
  glia_view_t result = glia_build_result(b, 0, glia_layout_contiguous(x, dtype));
  glia_view_t terms = glia_build_converted(b, x, dtype);
  result = glia_build_reshaped(b, &result, shape);
  terms = glia_build_reshaped(b, &terms, shape);
  glia_build(b, (glia_instruction_t){GLIA_OP_CUMSUM, VIEWS(1, result, terms)});
  return true;
}

#define EXTREMES(name, function)                                       \
  ROW_AND_OUT(name, name ".unary_out", lower_extreme, function),       \
      ROW_AND_OUT("a" name, "a" name ".out", lower_extreme, function), \
      ROW(name ".dim", GLIA_NEW, lower_extreme_and_place, function),   \
      ROW_AND_OUT("arg" name, "arg" name ".out", lower_arg_extreme, function)
#define QUANTIFIER(name, function)                                       \
  ROW_AND_OUT(name, name ".all_out", lower_quantifier, function),        \
      ROW_AND_OUT(name ".dim", name ".out", lower_quantifier, function), \
      ROW_AND_OUT(name ".dims", name ".dims_out", lower_quantifier, function)

static const glia_operator_t rows[] = {
    ROW("sum", GLIA_NEW, lower_accumulation, GLIA_FN_ADD),
    ROW_AND_OUT("sum.dim_IntList", "sum.IntList_out", lower_accumulation, GLIA_FN_ADD),
    ROW("prod", GLIA_NEW, lower_accumulation, GLIA_FN_MUL),
    ROW_AND_OUT("prod.dim_int", "prod.int_out", lower_accumulation, GLIA_FN_MUL),
    ROW("mean", GLIA_NEW, lower_mean, 0),
    ROW_AND_OUT("mean.dim", "mean.out", lower_mean, 0),
    EXTREMES("max", GLIA_FN_MAX),
    EXTREMES("min", GLIA_FN_MIN),
    ROW("_foreach_max", GLIA_FOREACH, lower_extreme, GLIA_FN_MAX),
    QUANTIFIER("all", GLIA_FN_MIN),
    QUANTIFIER("any", GLIA_FN_MAX),
    ROW_AND_OUT("var.correction", "var.correction_out", lower_variance, 0),
    ROW_AND_OUT("std.correction", "std.correction_out", lower_variance, ROOT),
    ROW("var_mean.correction", GLIA_NEW, lower_variance, WITH_MEAN),
    ROW("std_mean.correction", GLIA_NEW, lower_variance, ROOT | WITH_MEAN),
    ROW_AND_OUT("linalg_vector_norm", "linalg_vector_norm.out", lower_vector_norm, 0),
    ROW("_foreach_norm.Scalar", GLIA_FOREACH, lower_vector_norm, 0),
    ROW_AND_OUT("logsumexp", "logsumexp.out", lower_logsumexp, 0),
    ROW_AND_OUT("cumsum", "cumsum.out", lower_cumsum, 0),
    ROW("cumsum_", GLIA_IN_PLACE, lower_cumsum, 0),
};

const glia_family_t glia_reduction_family = {rows, GLIA_COUNT(rows)};
