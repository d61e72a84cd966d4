// Reductions of a tile to one value. Each keeps many partial results, which hides the latency of
// the operation and lets a sum's rounding error grow slowly.
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"

GLIA_INLINE vec_t combine(glia_function_t function, vec_t a, vec_t b) {
  switch (function) {
    case GLIA_FN_ADD: return a + b;
    case GLIA_FN_MUL: return a * b;
    // A NaN in `a` stays. One in `b` sets every bit, which is a NaN too.
    case GLIA_FN_MAX: return (vec_t)((ivec_t)vec_max(b, a) | vec_is_nan(b));
    default: return (vec_t)((ivec_t)vec_min(b, a) | vec_is_nan(b));
  }
}

GLIA_INLINE float fold_floats(glia_function_t function, float identity, const float *x,
                              int64_t count) {
  enum { PARTS = 4, STEP = PARTS * VEC_LANES };
  vec_t all = vec_splat(identity);
  vec_t part[PARTS] = {all, all, all, all};
  int64_t done = 0;
  for (; done + STEP <= count; done += STEP) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < PARTS; k++) {
      part[k] = combine(function, part[k], vec_load(x + done + k * VEC_LANES));
    }
  }
  if (done) {
    all =
        combine(function, combine(function, part[0], part[1]), combine(function, part[2], part[3]));
  }
  FOR_VECTORS(done, count, {
    all = combine(function, all, vec_pad(vec_load_up_to(GLIA_F32, x, i, n), n, identity));
  });
  if (VEC_LANES > 8) all = combine(function, all, vec_exchange(all, 8 % VEC_LANES));
  if (VEC_LANES > 4) all = combine(function, all, vec_exchange(all, 4 % VEC_LANES));
  all = combine(function, all, vec_exchange(all, 2));
  all = combine(function, all, vec_exchange(all, 1));
  return isnan(all[0]) ? NAN : all[0];
}

// X(function, identity)
#define FLOAT_FOLDS(X) X(ADD, -0.0F) X(MUL, 1) X(MAX, -INFINITY) X(MIN, INFINITY)

#define DEFINE_FLOAT(function, identity)                                    \
  static void function##_F32(void *out, const void *tile, int64_t count) {  \
    *(float *)out = fold_floats(GLIA_FN_##function, identity, tile, count); \
  }
FLOAT_FOLDS(DEFINE_FLOAT)

// X(function, lane, parts, identity, expression over a and b). The compiler splits integer
// reductions by itself.
// clang-format off
#define OTHER_FOLDS(X)                                          \
  X(ADD, F64, 8, -0.0, a + b)                                   \
  X(MUL, F64, 8, 1, a * b)                                      \
  X(MAX, F64, 4, -INFINITY, b > a || isnan(b) ? b : a)          \
  X(MIN, F64, 4, INFINITY, b < a || isnan(b) ? b : a)           \
  X(ADD, I64, 1, 0, (uint64_t)a + (uint64_t)b)                  \
  X(MUL, I64, 1, 1, (uint64_t)a * (uint64_t)b)                  \
  X(MAX, I64, 1, INT64_MIN, b > a ? b : a)                      \
  X(MIN, I64, 1, INT64_MAX, b < a ? b : a)                      \
  X(MAX, BOOL, 1, 0, a | b)                                     \
  X(MIN, BOOL, 1, 1, a & b)
// clang-format on

#define DEFINE_OTHER(function, lane, parts, identity, expression)                           \
  GLIA_INLINE lane_##lane##_t function##_two_##lane(lane_##lane##_t a, lane_##lane##_t b) { \
    return (lane_##lane##_t)(expression);                                                   \
  }                                                                                         \
  static void function##_##lane(void *out, const void *tile, int64_t count) {               \
    const lane_##lane##_t *x = tile;                                                        \
    lane_##lane##_t part[parts], all = identity;                                            \
    for (int k = 0; k < (parts); k++) part[k] = identity;                                   \
    int64_t i = 0;                                                                          \
    for (; i + (parts) <= count; i += (parts)) {                                            \
      for (int k = 0; k < (parts); k++) part[k] = function##_two_##lane(part[k], x[i + k]); \
    }                                                                                       \
    for (; i < count; i++) all = function##_two_##lane(all, x[i]);                          \
    for (int k = 0; k < (parts); k++) all = function##_two_##lane(all, part[k]);            \
    *(lane_##lane##_t *)out = all;                                                          \
  }
OTHER_FOLDS(DEFINE_OTHER)

static void install(glia_primitives_t *table) {
#define INSTALL(id, lane, ...) table->fold[GLIA_FN_##id][GLIA_##lane] = id##_##lane;
#define INSTALL_FLOAT(id, identity) INSTALL(id, F32, identity)
  FLOAT_FOLDS(INSTALL_FLOAT)
  OTHER_FOLDS(INSTALL)
}

const glia_primitives_part_t GLIA_SIMD(glia_fold_part) = {install};
