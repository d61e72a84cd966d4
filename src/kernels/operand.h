// How kernels see their operands, and the contract that they all keep.
//
// Every worker of the team calls a kernel with the same arguments. A kernel may use barriers and
// glia_worker_claim; the caller puts a barrier before and after it. It allocates nothing: one that
// needs scratch memory has a `_workspace` function, which looks at shapes, strides, types and at
// whether an optional operand is present, never through a pointer. Its answer is enough for any
// number of workers up to `threads`; the workspace is shared, aligned to a cache line and dirty.
//
// No size is zero unless a header says so. Strides count elements, may be 0 in an input, and are
// never negative. Outputs overlap nothing unless a header says so. A kernel touches only the
// elements of its operands, whatever values they hold. Results repeat bit for bit for a given ISA
// and number of workers. "Float" means float32, bfloat16 or float16, computed in float32.
#ifndef GLIA_KERNELS_OPERAND_H
#define GLIA_KERNELS_OPERAND_H

#include "base/dtype.h"
#include "base/team.h"

// A strided array whose shape the kernel's header gives. `data` is NULL for an absent operand.
typedef struct glia_operand {
  void *data;
  glia_dtype_t dtype;
  int64_t stride[4];
} glia_operand_t;

#endif
