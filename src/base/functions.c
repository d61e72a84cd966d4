#include "base/functions.h"

#define ROW(id, name, arity, lanes, signature, commutes) \
  {name, arity, GLIA_ON_##lanes, GLIA_SIGNATURE_##signature, commutes},
const glia_function_info_t glia_functions[GLIA_FN_COUNT] = {GLIA_FUNCTIONS(ROW)};

glia_dtype_t glia_function_result(glia_function_t function, glia_dtype_t lane) {
  switch (glia_functions[function].signature) {
    case GLIA_SIGNATURE_COMPARE: return GLIA_BOOL;
    case GLIA_SIGNATURE_DRAW: return GLIA_F32;
    default: return lane;
  }
}
