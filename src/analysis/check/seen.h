// What `glia check` sees of a running program, as plain data. The shim includes this too.
#ifndef GLIA_ANALYSIS_CHECK_SEEN_H
#define GLIA_ANALYSIS_CHECK_SEEN_H

#include "graph/view.h"

// Where in the source something happened. Files are texts of the journal, and 0 is none.
typedef struct glia_site {
  int32_t file, line;                  // the user's innermost line
  int32_t library_file, library_line;  // the innermost below it, other than PyTorch's or Glia's
  int32_t backward;                    // 1 if it is the gradient of what that line did
} glia_site_t;

// Whose a source file is.
typedef enum glia_owner {
  GLIA_OWNER_USER,
  GLIA_OWNER_LIBRARY,
  GLIA_OWNER_FRAMEWORK,  // PyTorch, Glia and Python itself
} glia_owner_t;

// Element types that a view cannot have.
enum { GLIA_E4M3FN = GLIA_DTYPE_COUNT, GLIA_FNUZ, GLIA_OTHER_DTYPE };

typedef struct glia_seen_tensor {
  glia_view_t view;  // names its buffer by handle; GLIA_ABSENT on the host
  int argument;      // or which result it is
  bool written;
} glia_seen_tensor_t;

enum {
  GLIA_SEEN_COMPOSITE = 1,       // made of other operators, which are seen too
  GLIA_SEEN_VIEW = 2,            // only makes a view
  GLIA_SEEN_LAZY = 4,            // on the xla device
  GLIA_SEEN_COMPILED = 8,        // part of a graph of torch.compile
  GLIA_SEEN_FULL_GRAPH = 16,     // which may not break
  GLIA_SEEN_AUTOCAST = 32,       // under autocast
  GLIA_SEEN_OWN_GENERATOR = 64,  // given a device generator other than the default one
  GLIA_SEEN_STABLE = 128,        // given stable=True
};

enum { GLIA_SEEN_NUMBERS = 16 };

// One call of an operator.
typedef struct glia_seen_call {
  const char *name;  // "aten::add", without the overload
  uint32_t traits;   // target/operators.h
  int flags;
  int device;
  glia_site_t site;
  uint64_t constants;  // a hash of the overload, and of the arguments that a kernel is built for
  int64_t dimension;   // its argument `dim`, if that is one number
  double numbers[GLIA_SEEN_NUMBERS];  // per argument: a number, the largest of a list, or 0
  const glia_seen_tensor_t *tensors;  // its arguments and then, once it has returned, its results
  int argument_count, tensor_count;
} glia_seen_call_t;

// One call of a collective or of a transfer between two ranks.
typedef struct glia_seen_collective {
  const char *function;  // of torch.distributed, if it was called through one; else ""
  int group_size;
  int reduce_op;  // by PyTorch's numbers, or -1
  bool uneven;    // its splits differ
} glia_seen_collective_t;

static inline bool glia_seen_on_device(const glia_seen_tensor_t *tensor) {
  return tensor->view.buffer >= 0;
}

#endif
