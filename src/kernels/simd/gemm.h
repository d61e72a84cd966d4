// One ISA's tile: its size, and the functions of kernels/gemm.h for other files of that ISA.
#ifndef GLIA_KERNELS_SIMD_GEMM_H
#define GLIA_KERNELS_SIMD_GEMM_H

#include "kernels/gemm.h"
#include "kernels/simd/vec.h"

// Six rows of sums, a row of b and one element of a fill the registers.
enum {
  TILE_ROWS = 6,
  TILE_VECTORS = GLIA_VECTOR_REGISTERS / 8,
  TILE_COLUMNS = TILE_VECTORS * VEC_LANES
};

// Only the widest ISAs multiply pairs, so only they spend code on it.
#define GEMM_HAS_PAIRS (GLIA_VECTOR_BYTES == 64)
#define GEMM_HAS_FIXED_POINT (GLIA_VECTOR_BYTES >= 32)

#define gemm_multiply GLIA_SIMD(glia_gemm_multiply)
#define gemm_multiply_pairs GLIA_SIMD(glia_gemm_multiply_pairs)
#define gemm_multiply_thin GLIA_SIMD(glia_gemm_multiply_thin)
#define gemm_pack GLIA_SIMD(glia_gemm_pack)
#define gemm_pack_strips GLIA_SIMD(glia_gemm_pack_strips)
#define gemm_pack_a_pairs GLIA_SIMD(glia_gemm_pack_a_pairs)
#define gemm_pack_b_pairs GLIA_SIMD(glia_gemm_pack_b_pairs)
#define gemm_pack_strip_pairs GLIA_SIMD(glia_gemm_pack_strip_pairs)
#define gemm_store GLIA_SIMD(glia_gemm_store)

void gemm_multiply(const glia_block_product_t *product);
void gemm_multiply_pairs(const glia_block_product_t *product);
void gemm_multiply_thin(const glia_thin_product_t *product);
void gemm_pack(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t columns);
void gemm_pack_strips(float *target, glia_matrix_t source, int64_t rows, int64_t depth);
void gemm_pack_a_pairs(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t depth);
void gemm_pack_b_pairs(glia_panels_t target, glia_matrix_t source, int64_t depth, int64_t columns);
void gemm_pack_strip_pairs(float *target, glia_matrix_t source, int64_t rows, int64_t depth);
void gemm_store(glia_matrix_t target, const float *sums, int64_t sums_stride, glia_matrix_t bias,
                int64_t rows, int64_t columns);

GLIA_INLINE void gemm_prefetch_some(glia_prefetch_t *plan) {
  if (plan->runs == 0) return;
  int64_t offset = plan->offset;
  for (int64_t line = plan->lines_per_tile; line > 0; line--) {
    __builtin_prefetch(plan->run + offset, 0, 2);
    offset += GLIA_CACHE_LINE;
    if (offset >= plan->run_bytes) {
      if (--plan->runs == 0) return;
      plan->run += plan->stride;
      offset = 0;
    }
  }
  plan->offset = offset;
}

// A pair's bits may be those of a signalling NaN, so no float arithmetic may touch them.
GLIA_INLINE vec_t gemm_splat_bits(const float *element) {
  uint32_t bits;
  memcpy(&bits, element, sizeof bits);
  return (vec_t)(bits + (uvec_t){0});
}

// Calls `body(dtype, ...)` with a constant, so that each float type gets a loop of its own.
#define GEMM_FOR_DTYPE(dtype, body, ...)                 \
  ((dtype) == GLIA_F32    ? body(GLIA_F32, __VA_ARGS__)  \
   : (dtype) == GLIA_BF16 ? body(GLIA_BF16, __VA_ARGS__) \
                          : body(GLIA_F16, __VA_ARGS__))

#endif
