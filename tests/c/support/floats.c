#include "support/floats.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NAN_BYTE = 0xff };

static struct {
  void *start;
  size_t bytes;
} mappings[64];
static int mapping_count;

void *test_fenced(int64_t bytes) {
  int64_t page = sysconf(_SC_PAGESIZE), inside = glia_round_up(bytes, page);
  size_t all = (size_t)(inside + 2 * page);
  char *start = mmap(NULL, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(start != MAP_FAILED && mapping_count < GLIA_COUNT(mappings));
  mappings[mapping_count].start = start;
  mappings[mapping_count++].bytes = all;
  assert_int_equal(mprotect(start + page, (size_t)inside, PROT_READ | PROT_WRITE), 0);
  memset(start + page, NAN_BYTE, (size_t)inside);
  return start + page + inside - bytes;
}

void test_release_fenced(void) {
  for (int i = 0; i < mapping_count; i++) munmap(mappings[i].start, mappings[i].bytes);
  mapping_count = 0;
}

test_floats_t test_floats(test_rng_t *rng, glia_dtype_t dtype, int rank, const int64_t *shape,
                          const char *order) {
  test_floats_t array = {.operand.dtype = dtype, .rank = rank, .shape = {1, 1, 1, 1}, .span = 1};
  memcpy(array.shape, shape, (size_t)rank * sizeof *shape);
  int64_t stride = 1;
  for (size_t i = strlen(order); i-- > 0;) {
    if (order[i] == '_') {
      stride += test_integer(rng, 1, 3);
      continue;
    }
    int dimension = order[i] - '0';
    array.operand.stride[dimension] = stride;
    array.span += (shape[dimension] - 1) * stride;
    stride *= shape[dimension];
  }
  array.operand.data = test_fenced(array.span * glia_dtype_size(dtype));
  return array;
}

static int64_t offset_of(const test_floats_t *array, int64_t i, int64_t j, int64_t k, int64_t l) {
  const int64_t *stride = array->operand.stride;
  return i * stride[0] + j * stride[1] + k * stride[2] + l * stride[3];
}

static void set_at(const test_floats_t *array, int64_t offset, float value) {
  if (array->operand.dtype == GLIA_F32) {
    ((float *)array->operand.data)[offset] = value;
  } else {
    ((uint16_t *)array->operand.data)[offset] =
        array->operand.dtype == GLIA_BF16 ? glia_f32_to_bf16(value) : glia_f32_to_f16(value);
  }
}

float test_floats_get(const test_floats_t *array, int64_t i, int64_t j, int64_t k, int64_t l) {
  int64_t offset = offset_of(array, i, j, k, l);
  if (array->operand.dtype == GLIA_F32) return ((const float *)array->operand.data)[offset];
  uint16_t bits = ((const uint16_t *)array->operand.data)[offset];
  return array->operand.dtype == GLIA_BF16 ? glia_bf16_to_f32(bits) : glia_f16_to_f32(bits);
}

void test_floats_set(const test_floats_t *array, int64_t i, int64_t j, int64_t k, int64_t l,
                     float value) {
  set_at(array, offset_of(array, i, j, k, l), value);
}

// The offset of the last dimension's `row`-th run.
static int64_t row_offset(const test_floats_t *array, int64_t row) {
  int64_t offset = 0;
  for (int dimension = array->rank - 2; dimension >= 0; dimension--) {
    offset += row % array->shape[dimension] * array->operand.stride[dimension];
    row /= array->shape[dimension];
  }
  return offset;
}

static int64_t row_count(const test_floats_t *array) {
  const int64_t *shape = array->shape;
  return shape[0] * shape[1] * shape[2] * shape[3] / shape[array->rank - 1];
}

void test_floats_fill(const test_floats_t *array, test_rng_t *rng, int64_t most, float unit) {
  int last = array->rank - 1;
  for (int64_t row = 0; row < row_count(array); row++) {
    int64_t start = row_offset(array, row);
    for (int64_t i = 0; i < array->shape[last]; i++) {
      set_at(array, start + i * array->operand.stride[last],
             (float)test_integer(rng, -most, most) * unit);
    }
  }
}

void test_floats_check_gaps(const test_floats_t *array) {
  int last = array->rank - 1;
  int64_t size = glia_dtype_size(array->operand.dtype);
  unsigned char *bytes = array->operand.data;
  for (int64_t row = 0; row < row_count(array); row++) {
    int64_t start = row_offset(array, row);
    for (int64_t i = 0; i < array->shape[last]; i++) {
      memset(bytes + (start + i * array->operand.stride[last]) * size, NAN_BYTE, (size_t)size);
    }
  }
  int64_t before = (int64_t)((uintptr_t)bytes % (uintptr_t)sysconf(_SC_PAGESIZE));
  for (int64_t i = -before; i < array->span * size; i++) {
    if (bytes[i] != NAN_BYTE) fail_msg("byte %lld is no element's, but was written", (long long)i);
  }
}

float test_rounded(glia_dtype_t dtype, float value) {
  if (dtype == GLIA_F32) return value;
  return dtype == GLIA_BF16 ? glia_bf16_to_f32(glia_f32_to_bf16(value))
                            : glia_f16_to_f32(glia_f32_to_f16(value));
}
