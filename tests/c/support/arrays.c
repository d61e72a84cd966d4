#include "support/arrays.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_BYTES = 256, BLANK = 0xff };

static size_t bytes_of(test_array_t array) {
  return (size_t)(array.count * glia_dtype_size(array.dtype));
}

// Of the mapping, without its last and inaccessible page.
static size_t usable_bytes(test_array_t array) {
  return (size_t)glia_round_up((int64_t)bytes_of(array) + GUARD_BYTES, getpagesize());
}

static bool all_blank(const uint8_t *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (bytes[i] != BLANK) return false;
  }
  return true;
}

test_array_t test_array_sparse(glia_dtype_t dtype, int64_t count) {
  test_array_t array = {.dtype = dtype, .count = count};
  size_t usable = usable_bytes(array), page = (size_t)getpagesize();
  char *mapping = mmap(NULL, usable + page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert_true(mapping != MAP_FAILED);
  assert_int_equal(mprotect(mapping + usable, page, PROT_NONE), 0);
  array.data = mapping + usable - bytes_of(array);
  memset((char *)array.data - GUARD_BYTES, BLANK, GUARD_BYTES);
  return array;
}

test_array_t test_array(glia_dtype_t dtype, int64_t count) {
  test_array_t array = test_array_sparse(dtype, count);
  memset(array.data, BLANK, bytes_of(array));
  return array;
}

test_array_t test_array_random(glia_dtype_t dtype, int64_t count, double low, double high,
                               test_rng_t *rng) {
  test_array_t array = test_array_sparse(dtype, count);
  bool real = glia_dtype_is_float(dtype);
  for (int64_t i = 0; i < count; i++) {
    test_set(
        array, i,
        real ? test_real(rng, low, high) : (double)test_integer(rng, (int64_t)low, (int64_t)high));
  }
  return array;
}

test_array_t test_array_copy(test_array_t array) {
  test_array_t copy = test_array_sparse(array.dtype, array.count);
  memcpy(copy.data, array.data, bytes_of(array));
  return copy;
}

void test_array_free(test_array_t array) {
  if (!array.data) return;
  assert_true(all_blank((uint8_t *)array.data - GUARD_BYTES, GUARD_BYTES));
  size_t usable = usable_bytes(array);
  munmap((char *)array.data + bytes_of(array) - usable, usable + (size_t)getpagesize());
}

void *test_at(test_array_t array, int64_t index) {
  return (char *)array.data + index * glia_dtype_size(array.dtype);
}

bool test_is_blank(test_array_t array, int64_t index) {
  return all_blank(test_at(array, index), glia_dtype_size(array.dtype));
}

double test_get(test_array_t array, int64_t index) {
  const void *element = test_at(array, index);
  switch (array.dtype) {
    case GLIA_F32: return *(const float *)element;
    case GLIA_F64: return *(const double *)element;
    case GLIA_BF16: return glia_bf16_to_f32(*(const uint16_t *)element);
    case GLIA_F16: return glia_f16_to_f32(*(const uint16_t *)element);
    case GLIA_I64: return (double)*(const int64_t *)element;
    case GLIA_I32: return *(const int32_t *)element;
    case GLIA_I16: return *(const int16_t *)element;
    case GLIA_I8: return *(const int8_t *)element;
    default: return *(const uint8_t *)element;
  }
}

void test_set(test_array_t array, int64_t index, double value) {
  void *element = test_at(array, index);
  switch (array.dtype) {
    case GLIA_F32: *(float *)element = (float)value; break;
    case GLIA_F64: *(double *)element = value; break;
    case GLIA_BF16: *(uint16_t *)element = glia_f32_to_bf16((float)value); break;
    case GLIA_F16: *(uint16_t *)element = glia_f32_to_f16((float)value); break;
    case GLIA_I64: *(int64_t *)element = (int64_t)value; break;
    case GLIA_I32: *(int32_t *)element = (int32_t)(int64_t)value; break;
    case GLIA_I16: *(int16_t *)element = (int16_t)(int64_t)value; break;
    case GLIA_BOOL: *(uint8_t *)element = value != 0; break;
    default: *(uint8_t *)element = (uint8_t)(int64_t)value; break;
  }
}

double test_rounding(glia_dtype_t dtype) {
  switch (dtype) {
    case GLIA_BF16: return 0x1p-8;
    case GLIA_F16: return 0x1p-11;
    case GLIA_F32: return 0x1p-24;
    default: return 0x1p-53;
  }
}

bool test_is_close(double actual, double expected, double tolerance) {
  if (isnan(actual) || isnan(expected)) return isnan(actual) && isnan(expected);
  if (isinf(actual) || isinf(expected)) return actual == expected;
  return actual == expected || fabs(actual - expected) <= tolerance;
}
