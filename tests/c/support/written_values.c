#include "support/written_values.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_ITEMS = 20 };

static test_array_t map_buffer(const glia_view_t *tensor, glia_access_t access) {
  test_array_t array = {NULL, tensor->dtype,
                        glia_view_end(tensor) / glia_dtype_size(tensor->dtype)};
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_buffer_map(tensor->buffer, access, &array.data);
  assert_ok(status);
  return array;
}

// Where the element with this row-major position lies.
static int64_t place_of(const glia_view_t *tensor, int64_t position) {
  int64_t place = tensor->offset;
  for (int d = tensor->ndim - 1; d >= 0; d--) {
    place += position % tensor->shape[d] * tensor->stride[d];
    position /= tensor->shape[d];
  }
  return place;
}

void test_read_all(const glia_view_t *tensor, double *out_values) {
  if (glia_view_count(tensor) == 0) return;
  test_array_t array = map_buffer(tensor, GLIA_ACCESS_READ);
  for (int64_t i = 0; i < glia_view_count(tensor); i++) {
    out_values[i] = test_get(array, place_of(tensor, i));
  }
}

glia_value_t test_make_like(test_maker_t *maker, const glia_view_t *like) {
  assert_true(maker->tensor_count < GLIA_COUNT(maker->tensors));
  glia_view_t *tensor = &maker->tensors[maker->tensor_count++];
  *tensor = glia_view_contiguous(GLIA_ABSENT, like->dtype, like->ndim, like->shape);
  if (maker->layout == TEST_BROADCAST && tensor->ndim > 0) tensor->stride[0] = 0;
  if (maker->layout == TEST_STRIDED) {
    tensor->offset = 1;
    for (int d = 0; d < tensor->ndim; d++) {
      tensor->stride[d] = d == 0 ? 2 : tensor->stride[d - 1] * tensor->shape[d - 1];
    }
  }
  int64_t bytes = glia_view_end(tensor);
  assert_ok(glia_buffer_create(0, bytes, &tensor->buffer));
  int blank = tensor->dtype == GLIA_BOOL ? 1 : 0xff;
  if (bytes > 0) memset(map_buffer(tensor, GLIA_ACCESS_REPLACE).data, blank, (size_t)bytes);
  return (glia_value_t){.kind = GLIA_VALUE_TENSOR, .dtype = tensor->dtype, .tensor = tensor};
}

static glia_dtype_t dtype_of(const test_maker_t *maker, char letter) {
  switch (letter) {
    case 's': return glia_dtype_lane(maker->dtype);
    case 'z': return GLIA_F32;
    case 'm': return GLIA_BOOL;
    case 'i': return GLIA_I64;
    case 'j': return GLIA_I32;
    default: return maker->dtype;
  }
}

// Eighths are exact in every float type, and no integer is a zero to divide by.
static double element(char letter, int64_t number, glia_dtype_t dtype, int64_t position, int seed) {
  if (letter == 'z') return 0;
  if (letter == 'i') return (double)(number - 1 - position % number);
  if (letter == 'j') return (double)(number * (position + 1));
  test_rng_t rng = {(uint64_t)(position * 64 + seed)};
  if (dtype == GLIA_BOOL) return letter == 'p' || test_integer(&rng, 0, 1);
  if (!glia_dtype_is_float(dtype)) return (double)test_integer(&rng, 1, 5);
  return (double)test_integer(&rng, letter == 'x' ? -16 : 1, 24) / 8;
}

static glia_value_t read_tensor(test_maker_t *maker, const char **text) {
  char letter = **text, *rest;
  int64_t number = strtol(*text + 1, &rest, 10);
  glia_view_t like = {.dtype = (uint8_t)dtype_of(maker, letter)};
  assert_int_equal(*rest++, '(');
  while (*rest != ')') {
    assert_true(like.ndim < GLIA_MAX_DIMS);
    if (*rest == 'n') {
      like.shape[like.ndim++] = maker->layout == TEST_EMPTY ? 0 : 3;
      rest++;
    } else {
      like.shape[like.ndim++] = strtol(rest, &rest, 10);
    }
    rest += *rest == ',';
  }
  *text = rest + 1;

  glia_value_t value = test_make_like(maker, &like);
  int64_t count = glia_view_count(&like), period = count;
  if (count == 0) return value;
  bool repeats = maker->layout == TEST_REPEATED || maker->layout == TEST_BROADCAST;
  if (repeats && like.ndim > 0) period /= like.shape[0];
  test_array_t array = map_buffer(value.tensor, GLIA_ACCESS_UPDATE);
  for (int64_t i = 0; i < count; i++) {
    test_set(array, place_of(value.tensor, i),
             element(letter, number, like.dtype, i % period, maker->tensor_count));
  }
  return value;
}

static bool skip_word(const char **text, const char *word) {
  bool found = strncmp(*text, word, strlen(word)) == 0;
  if (found) *text += strlen(word);
  return found;
}

static glia_value_t read_value(test_maker_t *maker, const char **text);

static glia_value_t read_list(test_maker_t *maker, const char **text) {
  glia_value_t items[MOST_ITEMS];
  int count = 0;
  while (!skip_word(text, "]")) {
    assert_true(count < MOST_ITEMS);
    items[count++] = read_value(maker, text);
    skip_word(text, ",");
  }
  glia_value_t *kept = &maker->items[maker->item_count];
  maker->item_count += count;
  assert_true(maker->item_count <= GLIA_COUNT(maker->items));
  memcpy(kept, items, (size_t)count * sizeof *items);
  return (glia_value_t){.kind = GLIA_VALUE_LIST, .count = count, .items = kept};
}

static glia_value_t read_value(test_maker_t *maker, const char **text) {
  if (skip_word(text, "[")) return read_list(maker, text);
  if (skip_word(text, "none")) return (glia_value_t){.kind = GLIA_VALUE_NONE};
  if (skip_word(text, "true")) return (glia_value_t){.kind = GLIA_VALUE_BOOL, .integer = 1};
  if (skip_word(text, "false")) return (glia_value_t){.kind = GLIA_VALUE_BOOL};
  if (skip_word(text, "dtype"))
    return (glia_value_t){.kind = GLIA_VALUE_DTYPE, .dtype = maker->dtype};
  if (skip_word(text, "float32"))
    return (glia_value_t){.kind = GLIA_VALUE_DTYPE, .dtype = GLIA_F32};
  if (skip_word(text, "'")) {
    const char *start = *text;
    size_t length = strcspn(start, "'");
    *text += length + 1;
    return (glia_value_t){.kind = GLIA_VALUE_STRING, .count = (int64_t)length, .string = start};
  }
  if (isalpha((unsigned char)**text)) return read_tensor(maker, text);
  char *end;
  double number = strtod(*text, &end);
  assert_true(end > *text);
  bool is_real = memchr(*text, '.', (size_t)(end - *text));
  *text = end;
  return is_real ? (glia_value_t){.kind = GLIA_VALUE_REAL, .real = number}
                 : (glia_value_t){.kind = GLIA_VALUE_INT, .integer = (int64_t)number};
}

glia_value_t test_make_value(test_maker_t *maker, const char *text) {
  return read_value(maker, &text);
}

void test_maker_free(test_maker_t *maker) {
  while (maker->tensor_count > 0) glia_buffer_free(maker->tensors[--maker->tensor_count].buffer);
  maker->item_count = 0;
}
