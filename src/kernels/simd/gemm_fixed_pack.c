// Packs the factors of the fixed-point tile: first as float32, and from there as integers. A row of
// a is spread over the lanes of its vectors, while each column of b has a lane of its own.
#include "kernels/simd/gemm_fixed.h"

#if GEMM_HAS_FIXED_POINT

enum { LOW_BITS = (1 << 13) - 1 };  // of a float32, below its first 11

// Packed floats: an even `count` of vectors, in which a pair's second is `distance` vectors on.
typedef struct vectors {
  float *data;
  int64_t count, stride, distance;
} vectors_t;

// For each lane.
typedef struct sizes {
  vec_t largest, squares;
  ivec_t bits;  // of all elements together
} sizes_t;

typedef struct counts {
  ivec_t nonzero, large;  // 64 units or more
} counts_t;

GLIA_INLINE void clear_from(vectors_t vectors, int64_t first) {
  for (int64_t i = first; i < vectors.count; i++) {
    vec_store(vectors.data + i * vectors.stride, (vec_t){0});
  }
}

GLIA_INLINE sizes_t measure(vectors_t vectors) {
  sizes_t sizes = {{0}, {0}, {0}};
  for (int64_t i = 0; i < vectors.count; i += 2) {
    vec_t x = vec_load(vectors.data + i * vectors.stride);
    vec_t y = vec_load(vectors.data + (i + 1) * vectors.stride);
    sizes.largest = vec_max(vec_max(vec_abs(x), vec_abs(y)), sizes.largest);
    sizes.squares += vec_fma(x, x, y * y);
    sizes.bits |= (ivec_t)x | (ivec_t)y;
  }
  return sizes;
}

// Both limits leave room for the roundings. Between the bounds, no square is lost or infinite.
GLIA_INLINE vec_t unit_for(sizes_t sizes) {
  vec_t unit = vec_max(sizes.largest * (1.0F / 32760), vec_sqrt(sizes.squares) * (1.0F / 46300));
  vec_t power_of_two = (vec_t)(((uvec_t)unit + 0x7fffffU) & 0x7f800000U);
  unit = vec_select((sizes.bits & LOW_BITS) == 0, power_of_two, unit);
  ivec_t is_zero = (sizes.largest == 0) & (sizes.squares == 0);
  ivec_t is_bounded = (sizes.largest > 0x1p-55F) & (sizes.squares < 0x1p110F);
  return vec_select(is_zero | is_bounded, unit, vec_splat(INFINITY));
}

// Writes the pairs after the floats.
GLIA_INLINE counts_t round_to_units(vectors_t vectors, vec_t unit) {
  ivec_t has_integers = (unit > 0) & (unit < INFINITY);
  vec_t per_unit = 1 / vec_select(has_integers, unit, vec_splat(1)), large = 64 * unit;
  float *pairs = vectors.data + vectors.count * vectors.stride;
  counts_t counts = {{0}, {0}};
  for (int64_t first = 0; first < vectors.count; first += 2 * vectors.distance) {
    for (int64_t i = first; i < first + vectors.distance; i++, pairs += vectors.stride) {
      uvec_t halves[2];
#pragma GCC unroll 2
      for (int64_t half = 0; half < 2; half++) {
        vec_t v = vec_load(vectors.data + (i + half * vectors.distance) * vectors.stride);
        counts.nonzero -= v != 0;
        counts.large -= vec_abs(v) > large;
        // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
        halves[half] = (uvec_t)vec_fma(v, per_unit, vec_splat(0x1.8p23F));
      }
      vec_store(pairs, vec_keep(has_integers, (vec_t)((halves[0] & 0xffffU) | halves[1] << 16)));
    }
  }
  return counts;
}

GLIA_INLINE void take_notes(vec_t notes[FIXED_NOTE_COUNT], vec_t unit, counts_t counts,
                            int64_t depth) {
  ivec_t is_uneven = 4 * counts.large < 3 * counts.nonzero;
  ivec_t has_zeros = (counts.nonzero > 0) & (counts.nonzero < (int32_t)depth);
  vec_t needed_sum = vec_select(counts.nonzero < FIXED_LEAST_TERMS, vec_splat(INFINITY),
                                vec_splat((float)FIXED_LEAST_SUM));
  notes[FIXED_UNIT] = unit;
  notes[FIXED_NEEDED_SUM] = vec_keep(unit > 0, needed_sum);
  notes[FIXED_IS_UNEVEN] = vec_keep(is_uneven, vec_splat(1));
  notes[FIXED_HAS_GAPS] = vec_keep(is_uneven | has_zeros, vec_splat(1));
}

// The sum of the lanes, in every lane.
GLIA_INLINE ivec_t total(ivec_t counts) {
  return (ivec_t){0} + (int32_t)vec_reduce_sum(__builtin_convertvector(counts, vec_t));
}

void gemm_pack_a_fixed(glia_panels_t target, glia_matrix_t source, int64_t rows, int64_t depth) {
  gemm_pack(target, source, rows, depth);
  for (int64_t row = 0; row < glia_round_up(rows, TILE_ROWS); row++) {
    vectors_t line = {target.data + row * target.row_stride, fixed_pairs_at(depth) / VEC_LANES,
                      VEC_LANES, 1};
    clear_from(line, row < rows ? glia_ceil_div(depth, VEC_LANES) : 0);
    sizes_t lanes = measure(line);
    vec_t unit = unit_for((sizes_t){vec_splat(vec_reduce_max(lanes.largest)),
                                    vec_splat(vec_reduce_sum(lanes.squares)),
                                    total((lanes.bits & LOW_BITS) != 0)});
    counts_t counts = round_to_units(line, unit);
    vec_t notes[FIXED_NOTE_COUNT];
    take_notes(notes, unit, (counts_t){total(counts.nonzero), total(counts.large)}, depth);
    for (int i = 0; i < FIXED_NOTE_COUNT; i++) line.data[fixed_note_at(depth, i)] = notes[i][0];
  }
}

void gemm_pack_b_fixed(glia_panels_t target, glia_matrix_t source, int64_t depth, int64_t columns) {
  enum { BAND = 128 };  // columns, whose floats are still in cache when they are rounded
  for (int64_t column = 0; column < glia_round_up(columns, TILE_COLUMNS); column += VEC_LANES) {
    glia_panels_t panel = target;
    panel.data += column / TILE_COLUMNS * target.panel_stride;
    if (column % BAND == 0) {
      gemm_pack(panel, glia_matrix_at(source, 0, column), depth, glia_min(columns - column, BAND));
    }
    vectors_t lines = {panel.data + column % TILE_COLUMNS, fixed_pairs_at(depth), TILE_COLUMNS,
                       VEC_LANES};
    clear_from(lines, column < columns ? depth : 0);
    vec_t unit = unit_for(measure(lines)), notes[FIXED_NOTE_COUNT];
    take_notes(notes, unit, round_to_units(lines, unit), depth);
    for (int i = 0; i < FIXED_NOTE_COUNT; i++) {
      vec_store(lines.data + fixed_note_at(depth, i) * TILE_COLUMNS, notes[i]);
    }
  }
}

#endif
