// The schemas of the public API's operators. Lowerings trust that a call fits its schema, which
// PyTorch's dispatcher sees to, so a call from C is held to these first.
#ifndef GLIA_API_SCHEMAS_H
#define GLIA_API_SCHEMAS_H

#include "base/util.h"

// X(id, what a caller must pass)
#define GLIA_PARAMETER_KINDS(X)                   \
  X(TENSOR, "a tensor")                           \
  X(TENSORS, "a list of tensors")                 \
  X(INDICES, "a list of tensors or zero handles") \
  X(NUMBER, "a number")                           \
  X(REAL, "a number")                             \
  X(INT, "an integer")                            \
  X(INTS, "a list of integers")                   \
  X(BOOL, "0 or 1")                               \
  X(BOOLS, "a list of 0 or 1")                    \
  X(TYPE, "a type")                               \
  X(STRING, "a string")                           \
  X(UNUSED, "none") /* a device, layout, memory format or generator */

#define GLIA_PARAMETER_ID(id, wanted) GLIA_PARAMETER_##id,
typedef enum glia_parameter_kind { GLIA_PARAMETER_KINDS(GLIA_PARAMETER_ID) } glia_parameter_kind_t;
#undef GLIA_PARAMETER_ID

typedef struct glia_parameter {
  const char *name;
  glia_parameter_kind_t kind;
  bool optional;     // takes none
  bool has_default;  // none if it is optional, "none" for a string, and otherwise as follows
  uint8_t count;     // of a list of bools; of a list of integers' default
  double value;      // the default, or that of each item
} glia_parameter_t;

typedef struct glia_schema {
  const char *name;
  int result_count;  // without those that are arguments
  int parameter_count;
  const glia_parameter_t *parameters;
} glia_schema_t;

// Sorted by name.
extern const glia_schema_t glia_schemas[];
extern const size_t glia_schema_count;

#endif
