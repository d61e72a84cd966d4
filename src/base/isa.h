// The instruction sets that the kernels are built for, and the choice among them at run time.
//
// Each file of kernels/simd/ is compiled once per ISA and defines a table of functions under the
// name GLIA_SIMD(table). Portable code reaches the chosen one through GLIA_ISA_DISPATCH.
#ifndef GLIA_BASE_ISA_H
#define GLIA_BASE_ISA_H

#include <stdbool.h>

#include "base/status.h"

#if defined(__x86_64__)
#define GLIA_NATIVE_ISAS(X, ...) X(avx512, __VA_ARGS__) X(avx2, __VA_ARGS__)
#elif defined(__aarch64__)
#define GLIA_NATIVE_ISAS(X, ...) X(neon, __VA_ARGS__)
#else
#define GLIA_NATIVE_ISAS(X, ...)
#endif

// Test builds add the wide vectors and their tiles in portable code, to run on any machine.
#ifdef GLIA_TEST_WIDTHS
#define GLIA_TEST_ISAS(X, ...) X(portable256, __VA_ARGS__) X(portable512, __VA_ARGS__)
#else
#define GLIA_TEST_ISAS(X, ...)
#endif

// Most preferred first. `portable` runs anywhere.
#define GLIA_ISAS(X, ...) \
  GLIA_NATIVE_ISAS(X, __VA_ARGS__) X(portable, __VA_ARGS__) GLIA_TEST_ISAS(X, __VA_ARGS__)

#define GLIA_ISA_ID(isa, unused) GLIA_ISA_##isa,
typedef enum glia_isa { GLIA_ISAS(GLIA_ISA_ID, 0) GLIA_ISA_COUNT } glia_isa_t;

const char *glia_isa_name(glia_isa_t isa);
bool glia_isa_runs_here(glia_isa_t isa);

// The ISA in use: the best that runs here, unless glia_isa_select chose another.
glia_isa_t glia_isa(void);

// Call while no kernel runs. Fails, naming the valid choices, unless `name` runs here.
glia_status_t glia_isa_select(const char *name);

// Whether the CPU multiplies bfloat16 matrices in hardware (Intel's AMX, Arm's BFMMLA), which is
// several times faster than any of our kernels.
bool glia_isa_has_bf16_matrix_unit(void);

// Whether the ISA in use multiplies pairs of bfloat16 faster than it does them widened.
bool glia_isa_multiplies_pairs(void);

// Whether it multiplies pairs of 16-bit integers faster than floats.
bool glia_isa_multiplies_integer_pairs(void);

#define GLIA_ISA_EXTERN(isa, type, table) extern const type table##_##isa;
#define GLIA_ISA_ADDRESS(isa, table) &table##_##isa,

// Defines `const type *table(void)`, which returns the table of the ISA in use.
#define GLIA_ISA_DISPATCH(type, table)                                     \
  GLIA_ISAS(GLIA_ISA_EXTERN, type, table)                                  \
  static inline const type *table(void) {                                  \
    static const type *const all[] = {GLIA_ISAS(GLIA_ISA_ADDRESS, table)}; \
    return all[glia_isa()];                                                \
  }

// Inside kernels/simd/: `name` with the suffix of the ISA being compiled.
#define GLIA_SIMD_JOIN(name, isa) name##_##isa
#define GLIA_SIMD_EXPAND(name, isa) GLIA_SIMD_JOIN(name, isa)
#define GLIA_SIMD(name) GLIA_SIMD_EXPAND(name, GLIA_SIMD_ISA)

#endif
