// Operators that only move elements, as copies between slices.
#include "lower/map.h"
#include "lower/operators.h"

// PyTorch's numbers for two of its memory formats.
enum { CONTIGUOUS_FORMAT, PRESERVE_FORMAT };

static void copy_value(glia_builder_t *b, const glia_view_t *to, const glia_value_t *from) {
  if (tensor_of(from)) {
    glia_build_copy(b, to, from->tensor);
    return;
  }
  glia_map_t m;
  glia_map_begin(&m, b, to, to->dtype);
  glia_map_finish(&m, to, glia_map_parameter(&m, from));
}

static bool lower_copy(glia_builder_t *b) {
  copy_value(b, b->destination, &b->arguments[1]);
  return true;
}

enum { SAME_TYPE, WITH_OPTIONS };

// (x, memory_format), or (x, options, non_blocking, memory_format).
static bool lower_clone(glia_builder_t *b) {
  glia_view_t x = tensor_at(b, 0) ? *tensor_at(b, 0) : scalar_layout(b->arguments[0].dtype);
  // On the lazy device a number from the host is an input like any other, not a part of the graph.
  REQUIRE(tensor_at(b, 0) || (b->arguments[0].kind == GLIA_VALUE_HOST && !b->call->lazy));
  glia_dtype_t dtype = x.dtype;
  REQUIRE(b->row->variant == SAME_TYPE || glia_read_options(&b->arguments[1], &dtype));
  int last = b->argument_count - 1;
  int64_t format = is_given(b, last) ? integer_at(b, last) : PRESERVE_FORMAT;
  REQUIRE(format == PRESERVE_FORMAT || format == CONTIGUOUS_FORMAT);
  glia_view_t result = glia_build_result(
      b, 0,
      format == PRESERVE_FORMAT ? glia_layout_like(&x, dtype) : glia_layout_contiguous(&x, dtype));
  copy_value(b, &result, &b->arguments[0]);
  return true;
}

// cat passes over tensors of shape [0], whatever the shape of the others.
static bool is_passed_over(const glia_view_t *part) {
  return part->ndim == 1 && part->shape[0] == 0;
}

static bool find_cat_layout(const glia_value_t *parts, int64_t any_dim, glia_view_t *layout,
                            int *dim) {
  glia_view_t shape = {.ndim = 0};
  glia_dtype_t dtype = GLIA_NO_DTYPE;
  bool channels_last = true;
  for (int64_t i = 0; i < parts->count; i++) {
    const glia_view_t *part = tensor_of(&parts->items[i]);
    REQUIRE(part && part->ndim > 0);
    dtype = glia_promote(dtype, part->dtype);
    channels_last = channels_last && glia_view_suggests_channels_last(part);
    if (is_passed_over(part)) continue;
    if (shape.ndim == 0) {
      shape = *part;
      *dim = glia_wrap_dim(any_dim, part->ndim);
      REQUIRE(*dim >= 0);
      shape.shape[*dim] = 0;
    }
    REQUIRE(part->ndim == shape.ndim);
    for (int d = 0; d < shape.ndim; d++) REQUIRE(d == *dim || part->shape[d] == shape.shape[d]);
    REQUIRE(!__builtin_add_overflow(shape.shape[*dim], part->shape[*dim], &shape.shape[*dim]));
  }
  REQUIRE(shape.ndim > 0 && glia_shape_is_sane(shape.ndim, shape.shape));
  *layout = channels_last ? glia_layout_channels_last(&shape, dtype)
                          : glia_layout_contiguous(&shape, dtype);
  return true;
}

static bool lower_cat(glia_builder_t *b) {
  const glia_value_t *parts = &b->arguments[0];
  glia_view_t layout;
  int dim = 0;
  REQUIRE(find_cat_layout(parts, integer_at(b, 1), &layout, &dim));
  // Parts go straight to the type of `out`, which is how FSDP widens gradients to reduce them.
  if (b->destination && glia_can_cast(layout.dtype, b->destination->dtype)) {
    layout.dtype = b->destination->dtype;
  }
  glia_view_t result = glia_build_result(b, 0, layout);
  for (int64_t i = 0, start = 0; i < parts->count; i++) {
    const glia_view_t *part = parts->items[i].tensor;
    if (is_passed_over(part)) continue;
    glia_view_t slice = glia_view_narrow(&result, dim, start, part->shape[dim]);
    glia_build_copy(b, &slice, part);
    start += part->shape[dim];
  }
  return true;
}

static void fill_slice(glia_builder_t *b, const glia_view_t *view, int dim, int64_t start,
                       int64_t length) {
  glia_view_t slice = glia_view_narrow(view, dim, start, length);
  glia_map_t m;
  glia_map_begin(&m, b, &slice, slice.dtype);
  glia_map_finish(&m, &slice, parameter(&m, 2));
}

// (x, [before, after] for each dimension from the last, value). A negative amount crops.
static bool lower_pad(glia_builder_t *b) {
  const glia_value_t *amounts = &b->arguments[1];
  REQUIRE(tensor_at(b, 0));
  glia_view_t kept = *tensor_at(b, 0), shape = kept;
  REQUIRE(amounts->count % 2 == 0 && amounts->count / 2 <= kept.ndim);
  int64_t before[GLIA_MAX_DIMS] = {0};
  bool grows = false;
  for (int64_t i = 0; i < amounts->count; i++) {
    int dim = kept.ndim - 1 - (int)(i / 2);
    int64_t amount = amounts->items[i].integer;
    REQUIRE(amount >= -kept.shape[dim] && amount <= INT32_MAX);
    shape.shape[dim] += amount;
    grows = grows || amount > 0;
    if (amount < 0)
      kept = glia_view_narrow(&kept, dim, i % 2 ? 0 : -amount, kept.shape[dim] + amount);
    if (amount > 0 && i % 2 == 0) before[dim] = amount;
  }
  REQUIRE(glia_shape_is_sane(shape.ndim, shape.shape) && !(grows && is_empty(&shape)));

  glia_view_t layout = glia_layout_contiguous(&shape, kept.dtype);
  if (!grows) {
    layout = glia_layout_like(&kept, kept.dtype);
  } else if (glia_view_suggests_channels_last(tensor_at(b, 0))) {
    layout = glia_layout_channels_last(&shape, kept.dtype);
  }
  glia_view_t inside = glia_build_result(b, 0, layout);
  for (int d = 0; d < kept.ndim; d++) {
    if (kept.shape[d] == shape.shape[d]) continue;
    int64_t end = before[d] + kept.shape[d];
    fill_slice(b, &inside, d, 0, before[d]);
    fill_slice(b, &inside, d, end, shape.shape[d] - end);
    inside = glia_view_narrow(&inside, d, before[d], kept.shape[d]);
  }
  glia_build_copy(b, &inside, &kept);
  return true;
}

// (x, shifts, dims): along each dimension, two slices change places. No dims means flattened.
static bool lower_roll(glia_builder_t *b) {
  const glia_value_t *shifts = &b->arguments[1], *dims = &b->arguments[2];
  const glia_view_t *x = tensor_at(b, 0);
  REQUIRE(x && x->ndim > 0 && !is_empty(x) && glia_view_is_contiguous(x));
  REQUIRE(shifts->count > 0 && shifts->count == glia_max(dims->count, 1));
  glia_view_t result = glia_build_result(b, 0, glia_layout_contiguous(x, x->dtype)), from = *x;
  if (dims->count == 0) {
    from = glia_build_reshaped(b, x, GLIA_LAYOUT(x->dtype, glia_view_count(x)));
    result = glia_build_reshaped(b, &result, from);
  }
  for (int64_t i = 0; i < shifts->count; i++) {
    int dim = dims->count ? glia_wrap_dim(dims->items[i].integer, x->ndim) : 0;
    REQUIRE(dim >= 0);
    glia_view_t to = result;
    if (i + 1 < shifts->count) to = glia_build_temporary(b, glia_layout_contiguous(x, x->dtype));
    int64_t size = from.shape[dim], shift = (shifts->items[i].integer % size + size) % size;
    const glia_view_t slices[] = {glia_view_narrow(&to, dim, 0, shift),
                                  glia_view_narrow(&from, dim, size - shift, shift),
                                  glia_view_narrow(&to, dim, shift, size - shift),
                                  glia_view_narrow(&from, dim, 0, size - shift)};
    glia_build_copy(b, &slices[0], &slices[1]);
    glia_build_copy(b, &slices[2], &slices[3]);
    from = to;
  }
  return true;
}

static const glia_operator_t rows[] = {
    ROW("copy_", GLIA_IN_PLACE, lower_copy, 0),
    ROW("_foreach_copy_", GLIA_FOREACH | GLIA_IN_PLACE, lower_copy, 0),
    ROW("clone", GLIA_NEW, lower_clone, SAME_TYPE),
    ROW("_to_copy", GLIA_NEW, lower_clone, WITH_OPTIONS),
    ROW_AND_OUT("cat", "cat.out", lower_cat, 0),
    ROW("constant_pad_nd", GLIA_NEW, lower_pad, 0),
    ROW("roll", GLIA_NEW, lower_roll, 0),
};

const glia_family_t glia_copy_family = {rows, GLIA_COUNT(rows)};
