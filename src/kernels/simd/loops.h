// The loop shapes that the files of this folder share.
#ifndef GLIA_KERNELS_SIMD_LOOPS_H
#define GLIA_KERNELS_SIMD_LOOPS_H

#include "kernels/simd/vec.h"

// Lane types by the names of their ids, for macros.
typedef float lane_F32_t;
typedef double lane_F64_t;
typedef int64_t lane_I64_t;
typedef uint8_t lane_BOOL_t;

// Put before a plain loop whose iterations are independent. The compiler then vectorizes it without
// first comparing addresses, a test that an output which is also an input may fail.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // some of them cannot be vectorized
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// Runs the statements for i = begin, begin + VEC_LANES, ... below `end`, with n the number of lanes
// that are in range. They are compiled twice, so that whole vectors pay nothing for the ragged one.
#define FOR_VECTORS(begin, end, ...)                                           \
  do {                                                                         \
    int64_t i = (begin);                                                       \
    const int64_t ragged_ = ((end) - i) & (VEC_LANES - 1);                     \
    for (const int64_t whole_ = (end) - ragged_; i < whole_; i += VEC_LANES) { \
      const int64_t n = VEC_LANES;                                             \
      __VA_ARGS__                                                              \
    }                                                                          \
    if (ragged_) {                                                             \
      const int64_t n = ragged_;                                               \
      __VA_ARGS__                                                              \
    }                                                                          \
  } while (0)

// `v` in its first `count` lanes and `rest` in the others.
GLIA_INLINE vec_t vec_pad(vec_t v, int64_t count, float rest) {
  return count >= VEC_LANES ? v : vec_select(vec_first_lanes(count), v, vec_splat(rest));
}

#endif
