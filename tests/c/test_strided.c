// Whether strided arrays share memory, against marking their bytes.
#include <string.h>

#include "api/overlap.h"
#include "support/testing.h"

enum { ROUNDS = 20000, DIMS = 4, MEMORY = 4096, PLENTY = 1 << 20 };

typedef struct array {
  glia_strided_t layout;
  int64_t shape[DIMS], strides[DIMS];
  uint8_t uses[MEMORY];  // how many of its elements have each byte, up to 2
} array_t;

static void mark(array_t *array, int d, int64_t at) {
  const glia_strided_t *layout = &array->layout;
  if (d == layout->ndim) {
    for (int64_t i = at; i < at + layout->element_bytes; i++) array->uses[i] += array->uses[i] < 2;
    return;
  }
  for (int64_t i = 0; i < layout->shape[d]; i++) {
    mark(array, d + 1, at + i * layout->strides[d] * layout->stride_bytes);
  }
}

static void make_random(array_t *array, test_rng_t *rng) {
  int64_t size = INT64_C(1) << test_integer(rng, 0, 2);
  array->layout = (glia_strided_t){.start = (uint64_t)(MEMORY / 2 + test_integer(rng, -60, 60)),
                                   .element_bytes = size,
                                   .stride_bytes = test_integer(rng, 0, 1) ? size : 1,
                                   .ndim = (int)test_integer(rng, 0, DIMS),
                                   .shape = array->shape,
                                   .strides = array->strides};
  for (int d = 0; d < DIMS; d++) {
    array->shape[d] = test_integer(rng, 0, 30) ? test_integer(rng, 1, 4) : 0;
    array->strides[d] = test_integer(rng, -30, 30);
  }
  memset(array->uses, 0, MEMORY);
  mark(array, 0, (int64_t)array->layout.start);
}

static bool share_a_byte(const array_t *a, const array_t *b) {
  for (int i = 0; i < MEMORY; i++) {
    if (a->uses[i] && b->uses[i]) return true;
  }
  return false;
}

static void the_answer_is_exact_and_a_short_search_misses_nothing(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int round = 0; round < ROUNDS; round++) {
    array_t a, b;
    make_random(&a, &rng);
    make_random(&b, &rng);
    bool share = share_a_byte(&a, &b);
    assert_int_equal(glia_strided_may_overlap(&a.layout, &b.layout, PLENTY), share);
    assert_true(glia_strided_may_overlap(&a.layout, &b.layout, 1) >= share);
    assert_true(glia_elements_may_overlap(&a.layout) || !memchr(a.uses, 2, MEMORY));
  }
}

static void only_an_overlap_with_a_written_array_counts(void **state) {
  (void)state;
  enum { COUNT = 4 };
  test_rng_t rng = {2};
  for (int round = 0; round < ROUNDS / 10; round++) {
    array_t arrays[COUNT];
    glia_strided_t layouts[COUNT];
    bool written[COUNT], expected = false, found;
    for (int i = 0; i < COUNT; i++) {
      make_random(&arrays[i], &rng);
      layouts[i] = arrays[i].layout;
      written[i] = test_integer(&rng, 0, 2) == 0;
      for (int j = 0; j < i; j++) {
        expected |= (written[i] || written[j]) && share_a_byte(&arrays[i], &arrays[j]);
      }
    }
    assert_ok(glia_writes_may_overlap(layouts, written, COUNT, &found));
    assert_int_equal(found, expected);
  }
}

static void huge_interleaved_slices_take_a_few_steps(void **state) {
  (void)state;
  // Of a matrix of floats: x[:, 0::4] and x[:, 1::6], and then x[:, 2::6].
  const int64_t width = INT64_C(12) << 20;
  glia_strided_t a = {0, 4, 4, 2, (int64_t[]){1 << 20, width / 4}, (int64_t[]){width, 4}};
  glia_strided_t b = {4, 4, 4, 2, (int64_t[]){1 << 20, width / 6}, (int64_t[]){width, 6}};
  assert_false(glia_strided_may_overlap(&a, &b, 4));
  b.start = 8;
  assert_true(glia_strided_may_overlap(&a, &b, PLENTY));
}

static void strides_beyond_any_memory_count_as_overlapping(void **state) {
  (void)state;
  glia_strided_t huge = {0, 4, 4, 1, (int64_t[]){INT64_MAX}, (int64_t[]){INT64_MIN}};
  bool found = false;
  assert_ok(glia_writes_may_overlap((glia_strided_t[]){huge, huge}, (bool[]){1, 0}, 2, &found));
  assert_true(found && glia_elements_may_overlap(&huge));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_answer_is_exact_and_a_short_search_misses_nothing),
      cmocka_unit_test(only_an_overlap_with_a_written_array_counts),
      cmocka_unit_test(huge_interleaved_slices_take_a_few_steps),
      cmocka_unit_test(strides_beyond_any_memory_count_as_overlapping),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
