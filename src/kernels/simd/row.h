// One row of a float matrix, and sums along it, for the norms and softmax.
//
// Their bodies are inlined twice: with `all_f32` true, where every type is a constant, and with it
// false, where each access branches on the type.
#ifndef GLIA_KERNELS_SIMD_ROW_H
#define GLIA_KERNELS_SIMD_ROW_H

#include "kernels/element.h"
#include "kernels/operand.h"
#include "kernels/simd/loops.h"

// Rows are summed in float32 over blocks of this many values, and in float64 across the blocks. A
// block stays in the first-level cache between two passes over it.
enum { ROW_BLOCK = 2048 };

typedef struct row {
  void *data;
  glia_dtype_t dtype;
} row_t;

GLIA_INLINE int64_t row_element_size(row_t row) {
  return row.dtype == GLIA_F32 ? 4 : 2;
}

GLIA_INLINE row_t row_of(const glia_operand_t *matrix, int64_t index, bool all_f32) {
  row_t row = {matrix->data, all_f32 ? GLIA_F32 : matrix->dtype};
  row.data = (char *)row.data + index * matrix->stride[0] * row_element_size(row);
  return row;
}

GLIA_INLINE vec_t row_load(row_t row, int64_t index, int64_t count) {
  return vec_load_up_to(row.dtype, row.data, index, count);
}

GLIA_INLINE void row_store(row_t row, int64_t index, vec_t v, int64_t count) {
  vec_store_up_to(row.dtype, row.data, index, v, count);
}

// Asks for what the next pass from memory will read, while this one works in the cache. The index
// may lie past the operand.
GLIA_INLINE void row_prefetch(row_t row, int64_t index) {
  uintptr_t address = (uintptr_t)row.data + (uintptr_t)(index * row_element_size(row));
  __builtin_prefetch((const void *)address);  // NOLINT(performance-no-int-to-ptr)
}

GLIA_INLINE float vector_get(const glia_operand_t *vector, int64_t index) {
  return glia_float_get(vector->dtype, vector->data, index * vector->stride[0]);
}

GLIA_INLINE void vector_set(const glia_operand_t *vector, int64_t index, float value) {
  glia_float_set(vector->dtype, vector->data, index * vector->stride[0], value);
}

// Partial results that take turns, so that no step waits for the one before it.
typedef struct partials {
  vec_t next, second, third;
} partials_t;

GLIA_INLINE partials_t partials_start(float value) {
  return (partials_t){vec_splat(value), vec_splat(value), vec_splat(value)};
}

// Replaces `next` with `updated`, and sends it to the back.
GLIA_INLINE partials_t partials_turn(partials_t partials, vec_t updated) {
  return (partials_t){partials.second, partials.third, updated};
}

GLIA_INLINE partials_t partials_add(partials_t partials, vec_t v) {
  return partials_turn(partials, partials.next + v);
}

GLIA_INLINE partials_t partials_add_product(partials_t partials, vec_t a, vec_t b) {
  return partials_turn(partials, vec_fma(a, b, partials.next));
}

GLIA_INLINE float partials_sum(partials_t partials) {
  return vec_reduce_sum(partials.next + partials.second + partials.third);
}

GLIA_INLINE double row_sum(row_t row, int64_t width) {
  double total = 0;
  for (int64_t begin = 0; begin < width; begin += ROW_BLOCK) {
    partials_t sum = partials_start(0);
    FOR_VECTORS(begin, glia_min(begin + ROW_BLOCK, width),
                sum = partials_add(sum, row_load(row, i, n)););
    total += partials_sum(sum);
  }
  return total;
}

#endif
