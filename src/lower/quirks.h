// What PyTorch's operators do that their schemas and tags do not tell. Whoever hands a call to
// PyTorch's CPU kernel, or infers its shapes from the meta kernel, has to allow for these.
#ifndef GLIA_LOWER_QUIRKS_H
#define GLIA_LOWER_QUIRKS_H

#include <stdint.h>

typedef enum glia_quirk {
  // Of an operator.
  GLIA_QUIRK_LACKS_HALF = 1 << 0,          // its CPU kernel takes no 16-bit floats; CUDA's does
  GLIA_QUIRK_COMPOSITE_ON_CPU = 1 << 1,    // it is made of others, but cannot run on the device
  GLIA_QUIRK_IGNORES_STRIDES = 1 << 2,     // its CPU kernel walks lists of equal shapes, unchecked
  GLIA_QUIRK_META_DIFFERS = 1 << 3,        // its meta kernel's results are unlike its CPU kernel's
  GLIA_QUIRK_TRUSTS_CTC_TARGETS = 1 << 4,  // its CPU kernel indexes by them, unchecked
  GLIA_QUIRK_TRUSTS_PIVOTS = 1 << 5,       // LAPACK follows them, so made-up ones are unsafe
  GLIA_QUIRK_MIXES_FLOATS = 1 << 6,  // on the lazy device, its operands' float types may differ
  GLIA_QUIRK_UPLOADS = 1 << 7,       // on the lazy device, it reads CPU tensors of any shape
  // Of a parameter.
  GLIA_QUIRK_WRITTEN = 1 << 8,        // the operator updates it
  GLIA_QUIRK_MAY_BE_ON_CPU = 1 << 9,  // CUDA takes a CPU tensor of any shape here
  GLIA_QUIRK_STEP_COUNTS = 1 << 10,   // a list whose tensors are not shaped like the others
  // Where float types are mixed, the first result has this operand's, and not the widest. If two
  // operands have this quirk, they must agree.
  GLIA_QUIRK_GIVES_TYPE = 1 << 11,
} glia_quirk_t;

typedef struct glia_quirk_row {
  const char *name;       // with its overload, as "mode.values". A last * stands for any ending
  const char *parameter;  // in the same form; NULL for a quirk of the operator itself
  glia_quirk_t quirk;
} glia_quirk_row_t;

// NULL after the last.
const glia_quirk_row_t *glia_quirks_row(int index);

// The set of quirks of an operator such as "aten::mode.values"; or, unless `parameter` is NULL, of
// that parameter of it.
uint32_t glia_quirks_find(const char *name, const char *parameter);

#endif
