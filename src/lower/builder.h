// What a lowering works with: its arguments, new tensors, and the instructions that all families
// use.
//
// A lowering checks its arguments with REQUIRE. The functions here need no checking: one that
// cannot do its job marks the call as declined, and returns something harmless to go on with.
#ifndef GLIA_LOWER_BUILDER_H
#define GLIA_LOWER_BUILDER_H

#include "graph/graph.h"
#include "lower/arguments.h"
#include "lower/layout.h"

#define REQUIRE(condition)          \
  do {                              \
    if (!(condition)) return false; \
  } while (0)

typedef struct glia_builder {
  glia_graph_t *graph;
  const glia_call_t *call;
  const struct glia_operator *row;
  const glia_value_t *arguments;  // of the functional operator, whatever the form
  int argument_count;
  glia_value_t *results;
  const glia_view_t *destination;  // of an in-place or out= form, or NULL
  glia_view_t staged;              // if present, it is copied to the destination at the end
  int32_t first_new_buffer;
  bool declined, drew;
} glia_builder_t;

// NULL unless the argument is a tensor on the device.
static inline const glia_view_t *tensor_at(const glia_builder_t *b, int i) {
  return tensor_of(&b->arguments[i]);
}

// For an integer or a bool.
static inline int64_t integer_at(const glia_builder_t *b, int i) {
  return b->arguments[i].integer;
}

static inline double real_at(const glia_builder_t *b, int i) {
  return real_of(&b->arguments[i]);
}

static inline bool is_given(const glia_builder_t *b, int i) {
  return i < b->argument_count && !is_none(&b->arguments[i]);
}

// Whether the argument is a tensor on the device, or left out.
static inline bool is_optional_tensor(const glia_builder_t *b, int i) {
  return tensor_at(b, i) || !is_given(b, i);
}

glia_view_t glia_build_temporary(glia_builder_t *b, glia_view_t layout);

// Where to write result `index`: a view that has this layout and overlaps no argument.
glia_view_t glia_build_result(glia_builder_t *b, int index, glia_view_t layout);

// The same for a sole result that only a MAP writes, which takes any strides and any overlap.
glia_view_t glia_build_mapped_result(glia_builder_t *b, glia_view_t layout);

// The same for a sole result that starts as a copy of the first argument. It has any strides.
glia_view_t glia_build_updated_result(glia_builder_t *b, glia_view_t layout);

// Whether the destination may overlap an argument from `first` on.
bool glia_destination_is_read(const glia_builder_t *b, int first);

// Appends an instruction other than a MAP, unless one of its views is empty.
void glia_build(glia_builder_t *b, glia_instruction_t instruction);

// Designators for that instruction.
#define VIEWS(outputs, ...)                                                            \
  .output_count = (outputs), .view_count = GLIA_COUNT(((glia_view_t[]){__VA_ARGS__})), \
  .views = (glia_view_t[]) {                                                           \
    __VA_ARGS__                                                                        \
  }
#define ATTRIBUTES(...)                                            \
  .attribute_count = GLIA_COUNT(((glia_number_t[]){__VA_ARGS__})), \
  .attributes = (glia_number_t[]) {                                \
    __VA_ARGS__                                                    \
  }

// product = left @ right + bias, as a MATMUL. `bias` may be GLIA_NO_VIEW.
static inline void glia_build_matmul(glia_builder_t *b, glia_view_t product, glia_view_t left,
                                     glia_view_t right, glia_view_t bias, bool may_trade_accuracy) {
  int method = may_trade_accuracy ? GLIA_PRODUCT_MAY_TRADE_ACCURACY : GLIA_PRODUCT_ACCURATE;
  glia_build(b, (glia_instruction_t){GLIA_OP_MATMUL, VIEWS(1, product, left, right, bias),
                                     ATTRIBUTES({method})});
}

// Broadcasts and converts.
void glia_build_copy(glia_builder_t *b, const glia_view_t *to, const glia_view_t *from);
void glia_build_fill(glia_builder_t *b, const glia_view_t *to, double value);

// A row-major copy.
glia_view_t glia_build_clone(glia_builder_t *b, const glia_view_t *view, glia_dtype_t dtype);

// These four give a view of the same memory if they can, and otherwise of a copy.
glia_view_t glia_build_converted(glia_builder_t *b, const glia_view_t *view, glia_dtype_t dtype);
glia_view_t glia_build_reshaped(glia_builder_t *b, const glia_view_t *view, glia_view_t shape);
// With stride 1 along the last dimension.
glia_view_t glia_build_packed(glia_builder_t *b, const glia_view_t *view);
// Packed, with the dimensions before `split` as its rows and the others as its columns.
glia_view_t glia_build_matrix(glia_builder_t *b, const glia_view_t *view, int split);

// A tensor as it is, or a number as a new one without dimensions.
glia_view_t glia_build_tensor(glia_builder_t *b, const glia_value_t *value, glia_dtype_t dtype);

// The int64 copy of integer `values` that a CHECK lets through.
glia_view_t glia_build_check(glia_builder_t *b, const glia_view_t *values, glia_check_kind_t kind,
                             int64_t size, int64_t ignored);

#endif
