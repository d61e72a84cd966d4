// Reading an operator's arguments by PyTorch's rules: numbers, dimensions and type promotion.
#ifndef GLIA_LOWER_ARGUMENTS_H
#define GLIA_LOWER_ARGUMENTS_H

#include "lower/call.h"

#define GLIA_NO_DTYPE GLIA_DTYPE_COUNT

static inline bool is_float(glia_dtype_t dtype) {
  return glia_dtype_is_float(dtype);
}

// Not bool.
static inline bool is_integer(glia_dtype_t dtype) {
  return glia_dtype_lane(dtype) == GLIA_I64;
}

// One of the float types that the hand-written kernels take.
static inline bool is_kernel_float(glia_dtype_t dtype) {
  return glia_dtype_lane(dtype) == GLIA_F32;
}

static inline bool is_none(const glia_value_t *value) {
  return value->kind == GLIA_VALUE_NONE;
}

// Whether it is a number that is known now.
static inline bool is_number(const glia_value_t *value) {
  return value->kind == GLIA_VALUE_BOOL || value->kind == GLIA_VALUE_INT ||
         value->kind == GLIA_VALUE_REAL || value->kind == GLIA_VALUE_HOST;
}

static inline bool is_real(const glia_value_t *number) {
  return number->kind == GLIA_VALUE_REAL ||
         (number->kind == GLIA_VALUE_HOST && is_float(number->dtype));
}

static inline double real_of(const glia_value_t *number) {
  return is_real(number) ? number->real : (double)number->integer;
}

static inline const glia_view_t *tensor_of(const glia_value_t *value) {
  return value->kind == GLIA_VALUE_TENSOR ? value->tensor : NULL;
}

static inline glia_dtype_t dtype_or(const glia_value_t *value, glia_dtype_t otherwise) {
  return value->kind == GLIA_VALUE_DTYPE ? value->dtype : otherwise;
}

bool glia_value_is_string(const glia_value_t *value, const char *string);

// The largest finite one that a double can hold.
double glia_largest_value(glia_dtype_t dtype);

// Whether PyTorch converts `number` to `dtype` without complaint, and without losing a fraction.
bool glia_number_fits(const glia_value_t *number, glia_dtype_t dtype);

// Reads the four options of a new tensor: dtype (over the default in `*dtype`), layout, device and
// pin_memory. False unless it is to be strided and not pinned.
bool glia_read_options(const glia_value_t *options, glia_dtype_t *dtype);

// The dimension that `dim` names, or -1. A tensor without dimensions counts as having one.
int glia_wrap_dim(int64_t dim, int ndim);

// The dimensions that an integer or a list names, as bits; -1 if one is wrong or repeated.
int glia_dim_set(const glia_value_t *dims, int ndim);

// Either may be GLIA_NO_DTYPE.
glia_dtype_t glia_promote(glia_dtype_t a, glia_dtype_t b);

// Whether an in-place operator may put a result of one type in a tensor of another.
bool glia_can_cast(glia_dtype_t from, glia_dtype_t to);

// torch.result_type of tensors and numbers.
glia_dtype_t glia_result_type(const glia_value_t *const *operands, int count,
                              glia_dtype_t default_float);

#endif
