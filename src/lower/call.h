// One call of a framework operator, as lowering gets it. The shim includes this too.
#ifndef GLIA_LOWER_CALL_H
#define GLIA_LOWER_CALL_H

#include "graph/value.h"

enum { GLIA_MAX_RESULTS = 12 };

// One call of an operator.
typedef struct glia_call {
  int op;  // its row in the operator table
  int argument_count;
  glia_value_t *arguments;      // all of its schema's, in order, with defaults filled in
  glia_dtype_t default_float;   // the framework's default floating-point type
  glia_random_state_t *random;  // for an operator that draws; advanced by the call
  bool lazy;                    // made on the lazy device (runtime/lazy.h)
  bool may_trade_accuracy;      // the script has offered some of its products' accuracy for speed
  bool has_cpu_shapes;          // where PyTorch's CPU and accelerator kernels return different ones
  // One per return of the schema: a TENSOR that is new, a LIST of those, NONE for an undefined
  // tensor, or an INT. A return that the schema marks as an argument's alias is left NONE.
  glia_value_t results[GLIA_MAX_RESULTS];
} glia_call_t;

typedef struct glia_operator_info {
  // ATen's, with its overload: "add.Tensor", "relu_". One of our own starts with "glia::".
  const char *name;
  bool draws;            // needs glia_call_t.random
  bool trades_accuracy;  // reads glia_call_t.may_trade_accuracy
} glia_operator_info_t;

#endif
