// One ISA's table of tiles, and its other functions of kernels/gemm.h.
#include "kernels/simd/gemm_fixed.h"

static int64_t float_depth(int64_t depth) {
  return depth;
}

#if GEMM_HAS_PAIRS
static int64_t pair_depth(int64_t depth) {
  return depth / 2;
}
#endif

#if GEMM_HAS_FIXED_POINT
static int64_t fixed_depth(int64_t depth) {
  return fixed_note_at(depth, FIXED_NOTE_COUNT);
}
#endif

static const glia_gemm_tile_t tiles[] = {
    {.input = GLIA_F32,
     .rows = TILE_ROWS,
     .columns = TILE_COLUMNS,
     .depth_step = 1,
     .cost = 1,
     .packed_depth = float_depth,
     .pack_a = gemm_pack,
     .pack_b = gemm_pack,
     .pack_strips = gemm_pack_strips,
     .multiply = gemm_multiply},
#if GEMM_HAS_PAIRS
    // One instruction multiplies two pairs of bfloat16 and adds both products. So the place of each
    // float holds two neighbours of the depth.
    {.runs_here = glia_isa_multiplies_pairs,
     .input = GLIA_BF16,
     .rows = TILE_ROWS,
     .columns = TILE_COLUMNS,
     .depth_step = 2,
     .cost = 0.5,
     .packed_depth = pair_depth,
     .pack_a = gemm_pack_a_pairs,
     .pack_b = gemm_pack_b_pairs,
     .pack_strips = gemm_pack_strip_pairs,
     .multiply = gemm_multiply_pairs},
#endif
#if GEMM_HAS_FIXED_POINT
    {.runs_here = glia_isa_multiplies_integer_pairs,
     .input = GLIA_F32,
     .rows = TILE_ROWS,
     .columns = TILE_COLUMNS,
     .depth_step = 1,
     .cost = GLIA_VECTOR_BYTES == 64 ? 0.55 : 0.66,
     .is_fixed_point = true,
     .packed_depth = fixed_depth,
     .pack_a = gemm_pack_a_fixed,
     .pack_b = gemm_pack_b_fixed,
     .multiply = gemm_multiply_fixed},
#endif
};

// A group takes a quarter of the smallest second-level cache that is common for the ISA: 512 KB
// with 32-byte vectors or less, 1 MB with 64.
const glia_gemm_kernels_t GLIA_SIMD(glia_gemm_kernels) = {
    .lanes = VEC_LANES,
    .group_floats = GLIA_VECTOR_BYTES == 64 ? 1 << 16 : 1 << 15,
    .tiles = tiles,
    .tile_count = GLIA_COUNT(tiles),
    .panel = TILE_COLUMNS,
    .pack = gemm_pack,
    .multiply_thin = gemm_multiply_thin,
    .store = gemm_store,
};
