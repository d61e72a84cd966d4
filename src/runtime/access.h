// What the caller means to do with a buffer's memory. The shim includes this too.
#ifndef GLIA_RUNTIME_ACCESS_H
#define GLIA_RUNTIME_ACCESS_H

typedef enum glia_access {
  GLIA_ACCESS_READ,
  GLIA_ACCESS_UPDATE,
  GLIA_ACCESS_REPLACE,  // every byte will be overwritten
} glia_access_t;

#endif
