// What the caller means to do with a buffer's memory. The shim includes this too.
#ifndef GLIA_RUNTIME_ACCESS_H
#define GLIA_RUNTIME_ACCESS_H

typedef enum glia_access {
  GLIA_ACCESS_READ,
  GLIA_ACCESS_UPDATE,
  GLIA_ACCESS_REPLACE,  // every byte will be overwritten
} glia_access_t;

// Why a call may not write two buffers of one family (runtime/mirrors.h).
#define GLIA_MIRROR_CONFLICT                                                                    \
  "one call cannot write two views of an xla tensor if view() had to reorder the elements for " \
  "either, as it does after a transpose. Write them in two calls, or clone() one"

#endif
