#include "lower/builder.h"

#include "lower/map.h"
#include "lower/operators.h"

static glia_view_t allocate(glia_builder_t *b, glia_view_t layout, int flags) {
  int64_t bytes = 0;
  if (glia_shape_is_sane(layout.ndim, layout.shape)) {
    bytes = glia_view_count(&layout) * glia_dtype_size(layout.dtype);
  } else {
    b->declined = true;
  }
  layout.buffer = glia_graph_add_buffer(b->graph, bytes, flags);
  return layout;
}

glia_view_t glia_build_temporary(glia_builder_t *b, glia_view_t layout) {
  return allocate(b, layout, 0);
}

static bool overlaps(const glia_view_t *view, const glia_value_t *value) {
  if (value->kind != GLIA_VALUE_LIST) {
    return tensor_of(value) && glia_view_may_overlap(view, value->tensor);
  }
  for (int64_t i = 0; i < value->count; i++) {
    const glia_view_t *item = tensor_of(&value->items[i]);
    if (item && glia_view_may_overlap(view, item)) return true;
  }
  return false;
}

bool glia_destination_is_read(const glia_builder_t *b, int first) {
  for (int i = first; i < b->argument_count; i++) {
    if (overlaps(b->destination, &b->arguments[i])) return true;
  }
  return false;
}

static bool destination_suits(const glia_builder_t *b, const glia_view_t *layout) {
  return b->destination->dtype == layout->dtype && glia_view_same_shape(b->destination, layout);
}

glia_view_t glia_build_result(glia_builder_t *b, int index, glia_view_t layout) {
  if (!b->destination) {
    glia_view_t result = allocate(b, layout, GLIA_BUFFER_OUTPUT);
    glia_view_t *kept = glia_arena_copy(&b->graph->arena, &result, sizeof result);
    if (!kept) b->graph->out_of_memory = true;
    b->results[index] =
        (glia_value_t){.kind = GLIA_VALUE_TENSOR, .dtype = result.dtype, .tensor = kept};
    return result;
  }
  bool in_place = b->row->form & GLIA_IN_PLACE;
  if (!destination_suits(b, &layout) || glia_destination_is_read(b, in_place)) b->declined = true;
  glia_view_t direct = layout;
  direct.buffer = b->destination->buffer;
  direct.offset = b->destination->offset;
  if (!in_place && glia_view_equal(&direct, b->destination)) return direct;
  b->staged = glia_build_temporary(b, layout);
  return b->staged;
}

glia_view_t glia_build_mapped_result(glia_builder_t *b, glia_view_t layout) {
  if (b->destination && destination_suits(b, &layout)) return *b->destination;
  return glia_build_result(b, 0, layout);
}

glia_view_t glia_build_updated_result(glia_builder_t *b, glia_view_t layout) {
  if (b->destination && glia_destination_is_read(b, 1)) b->declined = true;
  glia_view_t result = glia_build_mapped_result(b, layout);
  glia_build_copy(b, &result, tensor_at(b, 0));
  return result;
}

void glia_build(glia_builder_t *b, glia_instruction_t instruction) {
  for (int i = 0; i < instruction.view_count; i++) {
    if (is_empty(&instruction.views[i])) return;
  }
  instruction.origin = b->call->op;
  glia_graph_append(b->graph, &instruction);
}

void glia_build_copy(glia_builder_t *b, const glia_view_t *to, const glia_view_t *from) {
  if (glia_view_equal(to, from)) return;
  glia_map_t m;
  glia_map_begin(&m, b, to, to->dtype);
  glia_map_finish(&m, to, glia_map_cast(&m, glia_map_load(&m, from), to->dtype));
}

void glia_build_fill(glia_builder_t *b, const glia_view_t *to, double value) {
  glia_map_t m;
  glia_map_begin(&m, b, to, to->dtype);
  glia_map_finish(&m, to, constant(&m, value));
}

glia_view_t glia_build_clone(glia_builder_t *b, const glia_view_t *view, glia_dtype_t dtype) {
  glia_view_t copy = glia_build_temporary(b, glia_layout_contiguous(view, dtype));
  glia_build_copy(b, &copy, view);
  return copy;
}

glia_view_t glia_build_converted(glia_builder_t *b, const glia_view_t *view, glia_dtype_t dtype) {
  return view->dtype == dtype ? *view : glia_build_clone(b, view, dtype);
}

glia_view_t glia_build_reshaped(glia_builder_t *b, const glia_view_t *view, glia_view_t shape) {
  glia_view_t result = *view;
  if (glia_view_reshape(&result, shape.ndim, shape.shape)) return result;
  result = glia_build_clone(b, view, view->dtype);
  if (glia_view_reshape(&result, shape.ndim, shape.shape)) return result;
  b->declined = true;
  return shape;
}

glia_view_t glia_build_packed(glia_builder_t *b, const glia_view_t *view) {
  int last = view->ndim - 1;
  if (last < 0 || view->shape[last] <= 1 || view->stride[last] == 1) return *view;
  return glia_build_clone(b, view, view->dtype);
}

glia_view_t glia_build_matrix(glia_builder_t *b, const glia_view_t *view, int split) {
  glia_view_t matrix = glia_build_reshaped(b, view,
                                           GLIA_LAYOUT(view->dtype, count_between(view, 0, split),
                                                       count_between(view, split, view->ndim)));
  return glia_build_packed(b, &matrix);
}

glia_view_t glia_build_tensor(glia_builder_t *b, const glia_value_t *value, glia_dtype_t dtype) {
  if (tensor_of(value)) return *value->tensor;
  glia_view_t tensor = glia_build_temporary(b, scalar_layout(dtype));
  glia_map_t m;
  glia_map_begin(&m, b, &tensor, dtype);
  glia_map_finish(&m, &tensor, glia_map_parameter(&m, value));
  return tensor;
}

glia_view_t glia_build_check(glia_builder_t *b, const glia_view_t *values, glia_check_kind_t kind,
                             int64_t size, int64_t ignored) {
  glia_view_t wide = glia_build_converted(b, values, GLIA_I64);
  glia_view_t checked = glia_build_temporary(b, glia_layout_contiguous(values, GLIA_I64));
  glia_build(b, (glia_instruction_t){GLIA_OP_CHECK, VIEWS(1, checked, wide),
                                     ATTRIBUTES({kind}, {size}, {ignored})});
  return checked;
}
