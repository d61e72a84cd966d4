// What a mixture of experts needs: counting each expert's tokens, finding each token's expert from
// those counts, and the grouped product.
#include "graph/table.h"
#include "lower/map.h"
#include "lower/operators.h"

// A matrix serves every group.
static glia_view_t per_group(const glia_view_t *view, int64_t groups) {
  if (view->ndim == 3) return *view;
  glia_view_t batch = glia_view_unsqueeze(view, 0);
  batch.shape[0] = groups;
  batch.stride[0] = 0;
  return batch;
}

// (left, right, ends, bias, out_dtype). The groups share out the rows of a left factor that is a
// matrix, the columns of a right one, or the depth if both are.
static bool lower_grouped_product(glia_builder_t *b) {
  const glia_view_t *left = tensor_at(b, 0), *right = tensor_at(b, 1), *ends = tensor_at(b, 2);
  REQUIRE(left && right && left->dtype == right->dtype && is_kernel_float(left->dtype));
  REQUIRE((left->ndim == 2 || left->ndim == 3) && (right->ndim == 2 || right->ndim == 3));
  REQUIRE(!is_given(b, 3) && dtype_or(&b->arguments[4], left->dtype) == left->dtype);
  bool plain = left->ndim == 3 && right->ndim == 3;
  REQUIRE(plain ? !is_given(b, 2) : ends && ends->ndim == 1 && ends->dtype == GLIA_I32);
  int64_t groups = plain ? left->shape[0] : ends->shape[0];
  glia_view_t x = per_group(left, groups), y = per_group(right, groups);
  REQUIRE(x.shape[0] == groups && y.shape[0] == groups && x.shape[2] == y.shape[1]);
  const int64_t shape[] = {groups, x.shape[1], y.shape[2]};
  REQUIRE(glia_shape_is_sane(3, shape) && glia_shape_is_sane(3, x.shape) &&
          glia_shape_is_sane(3, y.shape));
  int flat = left->ndim != right->ndim;
  glia_view_t result =
      glia_build_result(b, 0, glia_view_contiguous(GLIA_ABSENT, x.dtype, 3 - flat, shape + flat));
  if (is_empty(&x)) {
    glia_build_fill(b, &result, 0);
  } else if (plain) {
    glia_build_matmul(b, result, x, y, GLIA_NO_VIEW, false);
  } else {
    int shared = left->ndim == 2 ? GLIA_GROUPED_ROWS : GLIA_GROUPED_COLUMNS;
    glia_view_t wide = glia_build_converted(b, ends, GLIA_I64);
    glia_build(b, (glia_instruction_t){GLIA_OP_GROUPED_MATMUL,
                                       VIEWS(1, per_group(&result, groups), x, y, wide),
                                       ATTRIBUTES({flat ? shared : GLIA_GROUPED_DEPTH})});
  }
  return true;
}

// (x, bins, min, max), of integers. The CPU has no kernel for those, and transformers counts on one
// for every other device.
static bool lower_histogram(glia_builder_t *b) {
  const glia_view_t *x = tensor_at(b, 0);
  const glia_value_t *limits = &b->arguments[2];
  REQUIRE(x && is_integer(x->dtype) && x->ndim < GLIA_MAX_DIMS);
  REQUIRE(glia_number_fits(&limits[0], GLIA_I32) && glia_number_fits(&limits[1], GLIA_I32));
  int64_t bins = integer_at(b, 1);
  int64_t low = (int64_t)real_of(&limits[0]), high = (int64_t)real_of(&limits[1]);
  REQUIRE(bins > 0 && bins <= INT32_MAX && (low < high || (low == high && bins == 1)));
  glia_view_t counts = glia_build_result(b, 0, GLIA_LAYOUT(x->dtype, bins));
  if (low == high) {  // which stands for the range of the data
    glia_build_fill(b, &counts, (double)glia_view_count(x));
    return true;
  }
  glia_view_t places = glia_build_temporary(b, glia_layout_contiguous(x, GLIA_I64));
  glia_map_t m;
  glia_map_begin(&m, b, x, GLIA_I64);
  glia_term_t value = load(&m, x), first = constant(&m, (double)low),
              last = constant(&m, (double)high);
  glia_term_t bin = sub(&m, value, first);
  bin = mul(&m, bin, integer_constant(&m, bins));
  bin = divide(&m, bin, integer_constant(&m, high - low));
  bin = binary(&m, GLIA_FN_MIN, bin, integer_constant(&m, bins - 1));
  glia_term_t inside = equal(&m, value, clamp(&m, value, first, last));
  glia_map_finish(&m, &places, where(&m, inside, bin, integer_constant(&m, -1)));

  glia_view_t ones =
      glia_build_tensor(b, &(glia_value_t){.kind = GLIA_VALUE_INT, .integer = 1}, x->dtype);
  glia_view_broadcast(&ones, x->ndim, x->shape);
  glia_view_t table = glia_view_unsqueeze(&ones, ones.ndim);
  table.buffer = counts.buffer;
  table.shape[x->ndim] = bins;
  table.stride[x->ndim] = 1;
  glia_build_fill(b, &counts, 0);
  glia_build(
      b, (glia_instruction_t){GLIA_OP_SCATTER, VIEWS(1, table, ones, places), ATTRIBUTES({true})});
  return true;
}

// The running sums of `counts`. A count outside [0, total] spoils all from there on.
static glia_view_t ends_of_runs(glia_builder_t *b, const glia_view_t *counts, int64_t total) {
  glia_view_t layout = GLIA_LAYOUT(GLIA_I64, 1, counts->shape[0], 1);
  glia_view_t terms = glia_build_temporary(b, glia_layout_contiguous(counts, GLIA_I64));
  glia_map_t m;
  glia_map_begin(&m, b, counts, GLIA_I64);
  glia_term_t count = load(&m, counts), most = integer_constant(&m, total);
  glia_term_t fits = equal(&m, count, clamp(&m, count, integer_constant(&m, 0), most));
  glia_map_finish(&m, &terms, where(&m, fits, count, integer_constant(&m, total + 1)));
  glia_view_t ends = glia_build_temporary(b, layout);
  terms = glia_build_reshaped(b, &terms, layout);
  glia_build(b, (glia_instruction_t){GLIA_OP_CUMSUM, VIEWS(1, ends, terms)});
  return glia_build_reshaped(b, &ends, GLIA_LAYOUT(GLIA_I64, counts->shape[0]));
}

// (repeats, output_size). The index at a place is the number of runs that have ended by there.
// Without a size, the shape depends on the data.
static bool lower_repeat_indices(glia_builder_t *b) {
  const glia_view_t *counts = tensor_at(b, 0);
  REQUIRE(counts && counts->ndim == 1 && !is_empty(counts) && is_given(b, 1));
  REQUIRE(counts->dtype == GLIA_I64 || counts->dtype == GLIA_I32);
  int64_t total = integer_at(b, 1), runs = counts->shape[0];
  REQUIRE(total > 0 && total < INT32_MAX && runs < INT32_MAX);
  glia_view_t ends = ends_of_runs(b, counts, total), last = ends;
  last.offset += runs - 1;
  last.shape[0] = 1;
  glia_view_t ones = glia_build_temporary(b, GLIA_LAYOUT(GLIA_I64, 1));
  glia_map_t m;
  glia_map_begin(&m, b, &ones, GLIA_I64);
  glia_map_finish(&m, &ones, equal(&m, load(&m, &last), integer_constant(&m, total)));
  ones = glia_build_check(b, &ones, GLIA_CHECK_REPEATS, total, 0);
  glia_view_broadcast(&ones, 1, &runs);

  glia_view_t layout = GLIA_LAYOUT(GLIA_I64, 1, total, 1), marks = glia_build_temporary(b, layout);
  glia_view_t table = glia_build_reshaped(b, &marks, GLIA_LAYOUT(GLIA_I64, total));
  glia_view_broadcast(&table, 2, (int64_t[]){runs, total});
  glia_build_fill(b, &marks, 0);
  glia_build(
      b, (glia_instruction_t){GLIA_OP_SCATTER, VIEWS(1, table, ones, ends), ATTRIBUTES({true})});
  glia_view_t indices = glia_build_temporary(b, layout);
  glia_build(b, (glia_instruction_t){GLIA_OP_CUMSUM, VIEWS(1, indices, marks)});
  glia_view_t result = glia_build_mapped_result(b, GLIA_LAYOUT(counts->dtype, total));
  indices = glia_build_reshaped(b, &indices, GLIA_LAYOUT(GLIA_I64, total));
  glia_build_copy(b, &result, &indices);
  return true;
}

static const glia_operator_t rows[] = {
    ROW("_grouped_mm", GLIA_NEW, lower_grouped_product, 0),
    ROW("histc", GLIA_NEW, lower_histogram, 0),
    ROW("repeat_interleave.Tensor", GLIA_NEW, lower_repeat_indices, 0),
};

const glia_family_t glia_expert_family = {rows, GLIA_COUNT(rows)};
