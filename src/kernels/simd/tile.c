// Loads and stores between a strided tensor and a dense tile of its lane type.
//
// A layout is first made as flat as it can be. Then contiguous rows move by the vector, a repeated
// value or row is read once, a transposed tile of floats moves in square blocks, alternate floats
// are loaded by the vector, and whatever is left goes value by value. The bodies are inlined for
// each type, which is a constant in them.
#include "kernels/primitives_parts.h"
#include "kernels/simd/loops.h"

GLIA_INLINE glia_tile_layout_t flatten(glia_tile_layout_t layout) {
  if (layout.columns == 1) return (glia_tile_layout_t){1, layout.rows, 0, layout.row_stride};
  if (layout.row_stride != layout.columns * layout.column_stride) return layout;
  return (glia_tile_layout_t){1, layout.rows * layout.columns, 0, layout.column_stride};
}

GLIA_INLINE bool in_float_lane(glia_dtype_t dtype) {
  return dtype == GLIA_F32 || dtype == GLIA_BF16 || dtype == GLIA_F16;
}

// tile[to] = tensor[from]
GLIA_INLINE void load_one(glia_dtype_t dtype, void *restrict tile, int64_t to,
                          const void *restrict tensor, int64_t from) {
  float *reals = tile;
  int64_t *integers = tile;
  switch (dtype) {
    case GLIA_F32: reals[to] = ((const float *)tensor)[from]; break;
    case GLIA_BF16: reals[to] = glia_bf16_to_f32(((const uint16_t *)tensor)[from]); break;
    case GLIA_F16: reals[to] = glia_f16_to_f32(((const uint16_t *)tensor)[from]); break;
    case GLIA_F64: ((double *)tile)[to] = ((const double *)tensor)[from]; break;
    case GLIA_BOOL: ((uint8_t *)tile)[to] = ((const uint8_t *)tensor)[from] != 0; break;
    case GLIA_I32: integers[to] = ((const int32_t *)tensor)[from]; break;
    case GLIA_I16: integers[to] = ((const int16_t *)tensor)[from]; break;
    case GLIA_I8: integers[to] = (int64_t)((const int8_t *)tensor)[from]; break;
    case GLIA_U8: integers[to] = ((const uint8_t *)tensor)[from]; break;
    default: integers[to] = ((const int64_t *)tensor)[from]; break;
  }
}

// tensor[to] = tile[from]
GLIA_INLINE void store_one(glia_dtype_t dtype, void *restrict tensor, int64_t to,
                           const void *restrict tile, int64_t from) {
  const float *reals = tile;
  const int64_t *integers = tile;
  switch (dtype) {
    case GLIA_F32: ((float *)tensor)[to] = reals[from]; break;
    case GLIA_BF16: ((uint16_t *)tensor)[to] = glia_f32_to_bf16(reals[from]); break;
    case GLIA_F16: ((uint16_t *)tensor)[to] = glia_f32_to_f16(reals[from]); break;
    case GLIA_F64: ((double *)tensor)[to] = ((const double *)tile)[from]; break;
    case GLIA_BOOL: ((uint8_t *)tensor)[to] = ((const uint8_t *)tile)[from]; break;
    case GLIA_I32: ((int32_t *)tensor)[to] = (int32_t)integers[from]; break;
    case GLIA_I16: ((int16_t *)tensor)[to] = (int16_t)integers[from]; break;
    case GLIA_I8:
    case GLIA_U8: ((uint8_t *)tensor)[to] = (uint8_t)integers[from]; break;
    default: ((int64_t *)tensor)[to] = integers[from]; break;
  }
}

// Copies `count` contiguous floats, converting them.
GLIA_INLINE void move_floats(glia_dtype_t to_type, void *target, int64_t to, glia_dtype_t from_type,
                             const void *source, int64_t from, int64_t count) {
  if (count < VEC_LANES && to_type == from_type) {
    vec_copy_few((float *)target + to, (const float *)source + from, count, sizeof(float));
    return;
  }
  if (count < VEC_LANES && to_type == GLIA_F32) {
    for (int64_t i = 0; i < count; i++) load_one(from_type, target, to + i, source, from + i);
    return;
  }
  if (count < VEC_LANES) {
    vec_store_up_to(to_type, target, to, vec_load_up_to(from_type, source, from, count), count);
    return;
  }
  // The last vector overlaps the one before it. The first stays out of the loop, which a compiler
  // may turn into a call to memcpy that a short row should not pay for.
  int64_t last = count - VEC_LANES;
  vec_store_as(to_type, target, to, vec_load_as(from_type, source, from));
  for (int64_t i = VEC_LANES; i < last; i += VEC_LANES) {
    vec_store_as(to_type, target, to + i, vec_load_as(from_type, source, from + i));
  }
  vec_store_as(to_type, target, to + last, vec_load_as(from_type, source, from + last));
}

// Swaps the off-diagonal squares of side `distance` in every square of twice that side.
GLIA_INLINE void swap_squares(vec_t *rows, int distance) {
  ivec_t far = (vec_iota() & distance) != 0;
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES; i++) {
    if (i & distance) continue;
    vec_t upper = rows[i], lower = rows[i + distance];
    rows[i] = vec_select(far, vec_exchange(lower, distance), upper);
    rows[i + distance] = vec_select(far, lower, vec_exchange(upper, distance));
  }
}

__attribute__((noinline)) static void transpose_block(float *target, int64_t target_stride,
                                                      const float *source, int64_t source_stride) {
  vec_t rows[VEC_LANES];
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES; i++) rows[i] = vec_load(source + i * source_stride);
  if (VEC_LANES > 8) swap_squares(rows, 8 % VEC_LANES);
  if (VEC_LANES > 4) swap_squares(rows, 4 % VEC_LANES);
  swap_squares(rows, 2);
  swap_squares(rows, 1);
#pragma GCC unroll 16
  for (int i = 0; i < VEC_LANES; i++) vec_store(target + i * target_stride, rows[i]);
}

GLIA_INLINE bool is_transposed(glia_dtype_t dtype, glia_tile_layout_t layout) {
  return in_float_lane(dtype) && layout.row_stride == 1 && layout.rows >= VEC_LANES &&
         layout.columns >= VEC_LANES;
}

// Blocks at a ragged edge overlap their neighbours.
GLIA_INLINE void load_transposed(glia_dtype_t dtype, float *tile, const void *tensor,
                                 glia_tile_layout_t layout) {
  for (int64_t j = 0; j < layout.columns; j += VEC_LANES) {
    for (int64_t i = 0; i < layout.rows; i += VEC_LANES) {
      int64_t row = glia_min(i, layout.rows - VEC_LANES);
      int64_t column = glia_min(j, layout.columns - VEC_LANES);
      int64_t from = row + column * layout.column_stride;
      float *target = tile + row * layout.columns + column;
      if (dtype == GLIA_F32) {
        transpose_block(target, layout.columns, (const float *)tensor + from, layout.column_stride);
        continue;
      }
      float block[VEC_LANES * VEC_LANES];
      for (int64_t k = 0; k < VEC_LANES; k++) {
        vec_store(block + k * VEC_LANES,
                  vec_load_as(dtype, tensor, from + k * layout.column_stride));
      }
      transpose_block(target, layout.columns, block, VEC_LANES);
    }
  }
}

GLIA_INLINE void store_transposed(glia_dtype_t dtype, void *tensor, const float *tile,
                                  glia_tile_layout_t layout) {
  for (int64_t j = 0; j < layout.columns; j += VEC_LANES) {
    for (int64_t i = 0; i < layout.rows; i += VEC_LANES) {
      int64_t row = glia_min(i, layout.rows - VEC_LANES);
      int64_t column = glia_min(j, layout.columns - VEC_LANES);
      int64_t to = row + column * layout.column_stride;
      const float *source = tile + row * layout.columns + column;
      if (dtype == GLIA_F32) {
        transpose_block((float *)tensor + to, layout.column_stride, source, layout.columns);
        continue;
      }
      float block[VEC_LANES * VEC_LANES];
      transpose_block(block, VEC_LANES, source, layout.columns);
      for (int64_t k = 0; k < VEC_LANES; k++) {
        vec_store_as(dtype, tensor, to + k * layout.column_stride, vec_load(block + k * VEC_LANES));
      }
    }
  }
}

// Repeats the first `bytes` of the tile until `total` are filled.
static void repeat_start(char *tile, int64_t bytes, int64_t total) {
  for (; bytes < total; bytes *= 2)
    memcpy(tile + bytes, tile, (size_t)glia_min(bytes, total - bytes));
}

// Fills `count` places from tile[to] on with tensor[from]. The tile ends at `end`, and later places
// are yet to be written, so a short row may spill into them.
GLIA_INLINE void load_repeated(glia_dtype_t dtype, void *tile, int64_t to, int64_t end,
                               const void *tensor, int64_t from, int64_t count) {
  if (!in_float_lane(dtype)) {
    for (int64_t i = 0; i < count; i++) load_one(dtype, tile, to + i, tensor, from);
    return;
  }
  float value;
  load_one(dtype, &value, 0, tensor, from);
  vec_t values = (vec_t)((uvec_t){0} + glia_f32_bits(value));
  int64_t last = to + count - VEC_LANES;
#pragma GCC unroll 4
  for (; to < last; to += VEC_LANES) vec_store_as(GLIA_F32, tile, to, values);
  vec_store_up_to(GLIA_F32, tile, to, values, end - to);
}

// Every other float, as in one part of complex numbers: at least a vector of them. It reads the
// gaps, but nothing past the last one. The last vector overlaps the one before it.
GLIA_INLINE void load_alternate(float *tile, const float *tensor, int64_t count) {
  for (int64_t next = 0; next < count; next += VEC_LANES) {
    int64_t i = glia_min(next, count - VEC_LANES);
    const float *first = tensor + 2 * i;
    vec_store(tile + i, vec_alternate(vec_load(first), vec_load(first + VEC_LANES - 1)));
  }
}

GLIA_INLINE void load(glia_dtype_t dtype, void *restrict tile, const void *restrict tensor,
                      glia_tile_layout_t layout) {
  if (layout.column_stride > 1 && is_transposed(dtype, layout)) {
    load_transposed(dtype, tile, tensor, layout);
    return;
  }
  int64_t columns = layout.columns, end = layout.rows * columns;
  int64_t distinct = layout.row_stride == 0 ? glia_min(columns, end) : end;
  for (int64_t to = 0, from = 0; to < distinct; to += columns, from += layout.row_stride) {
    if (layout.column_stride == 1 && in_float_lane(dtype)) {
      move_floats(GLIA_F32, tile, to, dtype, tensor, from, columns);
    } else if (layout.column_stride == 1) {
      for (int64_t i = 0; i < columns; i++) load_one(dtype, tile, to + i, tensor, from + i);
    } else if (layout.column_stride == 0) {
      load_repeated(dtype, tile, to, end, tensor, from, columns);
    } else if (dtype == GLIA_F32 && layout.column_stride == 2 && columns >= VEC_LANES) {
      load_alternate((float *)tile + to, (const float *)tensor + from, columns);
    } else {
      for (int64_t i = 0; i < columns; i++) {
        load_one(dtype, tile, to + i, tensor, from + i * layout.column_stride);
      }
    }
  }
  int64_t size = glia_dtype_size(glia_dtype_lane(dtype));
  if (distinct < end) repeat_start(tile, distinct * size, end * size);
}

GLIA_INLINE void store(glia_dtype_t dtype, void *restrict tensor, const void *restrict tile,
                       glia_tile_layout_t layout) {
  if (is_transposed(dtype, layout)) {
    store_transposed(dtype, tensor, tile, layout);
    return;
  }
  int64_t columns = layout.columns, end = layout.rows * columns;
  for (int64_t from = 0, to = 0; from < end; from += columns, to += layout.row_stride) {
    if (layout.column_stride == 1 && in_float_lane(dtype)) {
      move_floats(dtype, tensor, to, GLIA_F32, tile, from, columns);
    } else if (layout.column_stride == 1) {
      for (int64_t i = 0; i < columns; i++) store_one(dtype, tensor, to + i, tile, from + i);
    } else if (dtype == GLIA_F32 && layout.column_stride == 2) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < columns; i++) store_one(dtype, tensor, to + 2 * i, tile, from + i);
    } else {
      for (int64_t i = 0; i < columns; i++) {
        store_one(dtype, tensor, to + i * layout.column_stride, tile, from + i);
      }
    }
  }
}

#define DEFINE(id, ...)                                                                      \
  static void load_##id(void *tile, const void *tensor, const glia_tile_layout_t *layout) {  \
    load(GLIA_##id, tile, tensor, flatten(*layout));                                         \
  }                                                                                          \
  static void store_##id(void *tensor, const void *tile, const glia_tile_layout_t *layout) { \
    store(GLIA_##id, tensor, tile, flatten(*layout));                                        \
  }
GLIA_DTYPES(DEFINE)

static void install(glia_primitives_t *table) {
#define INSTALL(id, ...)              \
  table->load[GLIA_##id] = load_##id; \
  table->store[GLIA_##id] = store_##id;
  GLIA_DTYPES(INSTALL)
}

const glia_primitives_part_t GLIA_SIMD(glia_tile_part) = {install};
