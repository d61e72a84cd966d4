// The fixed-point tile. Many CPUs multiply 16-bit integers faster than floats, two to a lane.
//
// A row of a block of a, or a column of a block of b, is a *line*. Packing gives each line a
// *unit*, and rounds its elements to whole units. The unit is the smallest for which the elements
// fit 16 bits and their Euclidean norm is under sqrt(2^31). By the Cauchy-Schwarz inequality, no
// sum of products then overflows 32 bits. If no element has more than 11 significant bits, the unit
// is raised to a power of two. That keeps masks and counts exact, and most 16-bit floats too.
//
// The integer sums are exact, so all error comes from rounding the factors. Its standard deviation
// in a sum is about 19,000, where unrelated factors give sums of about 2^27. But if a line's large
// elements meet only small ones, the sum is small and the error is not. So a tile is computed in
// float32 instead if
//   - one of its lines has no sum of FIXED_LEAST_SUM,
//   - one of its lines has fewer than FIXED_LEAST_TERMS nonzero elements, as a one-hot row does. It
//     picks out elements of the other factor, and a small one must not come out as 0. Or
//   - an uneven line meets one with gaps, which might hide its large elements from some sums only.
#ifndef GLIA_KERNELS_SIMD_GEMM_FIXED_H
#define GLIA_KERNELS_SIMD_GEMM_FIXED_H

#include "kernels/simd/gemm.h"

#define gemm_pack_a_fixed GLIA_SIMD(glia_gemm_pack_a_fixed)
#define gemm_pack_b_fixed GLIA_SIMD(glia_gemm_pack_b_fixed)
#define gemm_multiply_fixed GLIA_SIMD(glia_gemm_multiply_fixed)

enum { FIXED_LEAST_SUM = 1 << 23, FIXED_LEAST_TERMS = 8 };

// A packed line holds its elements as float32, then as pairs of integers, and then these notes. The
// two of a pair are VEC_LANES apart.
typedef enum fixed_note {
  // 0 for a line of zeros. Infinite, with zeros for integers, if the line cannot be rounded.
  FIXED_UNIT,
  FIXED_NEEDED_SUM,  // FIXED_LEAST_SUM; 0 for a line of zeros, and infinite for too few terms
  FIXED_IS_UNEVEN,   // 1 if over a quarter of its nonzero elements are under 64 units, or else 0
  FIXED_HAS_GAPS,    // 1 if it is uneven, or only some of its elements are zero
  FIXED_NOTE_COUNT
} fixed_note_t;

static inline int64_t fixed_pairs_at(int64_t depth) {
  return glia_round_up(depth, 2L * VEC_LANES);
}

static inline int64_t fixed_note_at(int64_t depth, fixed_note_t note) {
  return fixed_pairs_at(depth) / 2 * 3 + note;
}

// These fill whole tiles, with lines of zeros.
void gemm_pack_a_fixed(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t depth);
void gemm_pack_b_fixed(glia_panels_t target, glia_matrix_t source, int64_t depth, int64_t columns);
void gemm_multiply_fixed(const glia_block_product_t *product);

#endif
