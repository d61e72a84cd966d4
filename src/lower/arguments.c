#include "lower/arguments.h"

#include <float.h>
#include <math.h>

bool glia_value_is_string(const glia_value_t *value, const char *string) {
  return value->kind == GLIA_VALUE_STRING && (size_t)value->count == strlen(string) &&
         memcmp(value->string, string, (size_t)value->count) == 0;
}

static const struct {
  double lowest, highest;
} ranges[GLIA_DTYPE_COUNT] = {
    [GLIA_F32] = {-FLT_MAX, FLT_MAX},
    [GLIA_F64] = {-DBL_MAX, DBL_MAX},
    [GLIA_BF16] = {-0x1.fep127, 0x1.fep127},
    [GLIA_F16] = {-65504, 65504},
    [GLIA_I64] = {-0x1p63, 0x1.fffffffffffffp62},
    [GLIA_I32] = {INT32_MIN, INT32_MAX},
    [GLIA_I16] = {INT16_MIN, INT16_MAX},
    [GLIA_I8] = {INT8_MIN, INT8_MAX},
    [GLIA_U8] = {0, UINT8_MAX},
    [GLIA_BOOL] = {0, 1},
};

double glia_largest_value(glia_dtype_t dtype) {
  return ranges[dtype].highest;
}

bool glia_number_fits(const glia_value_t *number, glia_dtype_t dtype) {
  if (dtype == GLIA_I64 && !is_real(number)) return true;
  double value = real_of(number);
  bool in_range = value >= ranges[dtype].lowest && value <= ranges[dtype].highest;
  return is_float(dtype) ? in_range || !isfinite(value) : in_range && value == trunc(value);
}

bool glia_read_options(const glia_value_t *options, glia_dtype_t *dtype) {
  enum { STRIDED = 0 };
  *dtype = dtype_or(&options[0], *dtype);
  return (is_none(&options[1]) || options[1].integer == STRIDED) &&
         (is_none(&options[3]) || !options[3].integer);
}

int glia_wrap_dim(int64_t dim, int ndim) {
  if (ndim == 0) ndim = 1;
  if (dim < -ndim || dim >= ndim) return -1;
  return (int)(dim < 0 ? dim + ndim : dim);
}

int glia_dim_set(const glia_value_t *dims, int ndim) {
  bool is_list = dims->kind == GLIA_VALUE_LIST;
  int set = 0;
  for (int64_t i = 0; i < (is_list ? dims->count : 1); i++) {
    int dim = glia_wrap_dim(is_list ? dims->items[i].integer : dims->integer, ndim);
    if (dim < 0 || set >> dim & 1) return -1;
    set |= 1 << dim;
  }
  return set;
}

// Bool, integer, float: a lower one never wins over a higher one.
static int category(glia_dtype_t dtype) {
  if (dtype == GLIA_NO_DTYPE) return -1;
  return is_float(dtype) ? 2 : dtype != GLIA_BOOL;
}

glia_dtype_t glia_promote(glia_dtype_t a, glia_dtype_t b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (glia_dtype_size(a) == glia_dtype_size(b)) return is_float(a) ? GLIA_F32 : GLIA_I16;
  return glia_dtype_size(a) > glia_dtype_size(b) ? a : b;
}

bool glia_can_cast(glia_dtype_t from, glia_dtype_t to) {
  return category(from) <= category(to);
}

glia_dtype_t glia_result_type(const glia_value_t *const *operands, int count,
                              glia_dtype_t default_float) {
  // Tensors with dimensions, then those without, then numbers: a later rank counts only with a
  // higher category.
  glia_dtype_t ranks[3] = {GLIA_NO_DTYPE, GLIA_NO_DTYPE, GLIA_NO_DTYPE};
  for (int i = 0; i < count; i++) {
    const glia_value_t *operand = operands[i];
    int rank = 2;
    glia_dtype_t dtype = GLIA_BOOL;
    if (operand->kind == GLIA_VALUE_TENSOR) {
      rank = operand->tensor->ndim == 0;
      dtype = operand->tensor->dtype;
    } else if (operand->kind == GLIA_VALUE_HOST) {
      rank = 1;
      dtype = operand->dtype;
    } else if (operand->kind != GLIA_VALUE_BOOL) {
      dtype = operand->kind == GLIA_VALUE_REAL ? default_float : GLIA_I64;
    }
    ranks[rank] = glia_promote(ranks[rank], dtype);
  }
  glia_dtype_t result = ranks[0];
  for (int rank = 1; rank < 3; rank++) {
    if (category(ranks[rank]) > category(result)) result = ranks[rank];
  }
  return result;
}
