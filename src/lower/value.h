// The arguments and results of a framework operator, as plain data. The shim includes this too.
#ifndef GLIA_LOWER_VALUE_H
#define GLIA_LOWER_VALUE_H

#include "graph/view.h"

typedef enum glia_value_kind {
  GLIA_VALUE_NONE,  // also an undefined tensor, and a generator
  GLIA_VALUE_BOOL,  // in `integer`
  GLIA_VALUE_INT,   // also a layout or memory format, by PyTorch's numbers
  GLIA_VALUE_REAL,
  GLIA_VALUE_DTYPE,   // in `dtype`
  GLIA_VALUE_DEVICE,  // one of ours; which one is settled before lowering
  GLIA_VALUE_STRING,  // not terminated: `count` bytes at `string`
  GLIA_VALUE_TENSOR,  // on the device
  GLIA_VALUE_HOST,    // a CPU tensor with no dimensions: `dtype`, and `real` or `integer` by it
  GLIA_VALUE_LIST,    // `count` values at `items`
} glia_value_kind_t;

// A Python number that PyTorch wrapped in a tensor arrives as BOOL, INT or REAL, not as HOST.
typedef struct glia_value {
  glia_value_kind_t kind;
  glia_dtype_t dtype;
  int64_t count;
  union {
    int64_t integer;
    double real;
    const char *string;
    glia_view_t *tensor;
    struct glia_value *items;
  };
} glia_value_t;

// A generator's state. Every operator that draws adds a multiple of 4 to the offset.
typedef struct glia_random_state {
  uint64_t seed, offset;
} glia_random_state_t;

enum { GLIA_MAX_RESULTS = 12 };

// One call of an operator.
typedef struct glia_call {
  int op;  // its row in the operator table
  int argument_count;
  glia_value_t *arguments;      // all of its schema's, in order, with defaults filled in
  glia_dtype_t default_float;   // the framework's default floating-point type
  glia_random_state_t *random;  // for an operator that draws; advanced by the call
  bool lazy;                    // made on the lazy device (runtime/lazy.h)
  bool has_no_fallback;         // so it is not declined for speed
  bool may_trade_accuracy;      // the script has offered some of its products' accuracy for speed
  bool has_cpu_shapes;          // where PyTorch's CPU and accelerator kernels return different ones
  // One per return of the schema: a TENSOR that is new, a LIST of those, NONE for an undefined
  // tensor, or an INT. A return that the schema marks as an argument's alias is left NONE.
  glia_value_t results[GLIA_MAX_RESULTS];
} glia_call_t;

typedef struct glia_operator_info {
  const char *name;      // ATen's, with its overload: "add.Tensor", "relu_"
  bool draws;            // needs glia_call_t.random
  bool trades_accuracy;  // reads glia_call_t.may_trade_accuracy
} glia_operator_info_t;

#endif
