// The reasoning about views, against enumerating their elements.
#include "base/ranges.h"
#include "graph/view.h"
#include "support/testing.h"

enum { ROUNDS = 20000, MOST = 4 * 4 * 4 * 4 };

static glia_view_t random_view(test_rng_t *rng) {
  glia_view_t view = {.ndim = (uint8_t)test_integer(rng, 0, 4), .offset = test_integer(rng, 0, 20)};
  int64_t stride = 1;
  for (int d = view.ndim - 1; d >= 0; d--) {
    view.shape[d] = test_integer(rng, 1, 4);
    view.stride[d] = test_integer(rng, 0, 2) ? stride : test_integer(rng, 0, 12);
    stride = view.stride[d] * view.shape[d];
  }
  return view;
}

static int64_t element(const glia_view_t *view, int64_t position) {
  int64_t offset = view->offset;
  for (int d = view->ndim - 1; d >= 0; position /= view->shape[d--]) {
    offset += position % view->shape[d] * view->stride[d];
  }
  return offset;
}

static int64_t count_shared(const glia_view_t *a, const glia_view_t *b) {
  int64_t shared = 0;
  for (int64_t i = 0; i < glia_view_count(a); i++) {
    for (int64_t j = 0; j < glia_view_count(b); j++) shared += element(a, i) == element(b, j);
  }
  return shared;
}

static void no_overlap_is_missed(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int round = 0; round < ROUNDS / 10; round++) {
    glia_view_t a = random_view(&rng), b = random_view(&rng);
    assert_true(glia_view_may_overlap(&a, &b) || count_shared(&a, &b) == 0);
    assert_true(glia_view_may_overlap_itself(&a) || count_shared(&a, &a) == glia_view_count(&a));
  }
}

static void reshaping_keeps_the_order_of_elements(void **state) {
  (void)state;
  test_rng_t rng = {2};
  int reshaped = 0;
  for (int round = 0; round < ROUNDS; round++) {
    glia_view_t view = random_view(&rng), other = random_view(&rng), result = view;
    bool fits = glia_view_count(&view) == glia_view_count(&other);
    if (!glia_view_reshape(&result, other.ndim, other.shape)) {
      assert_false(fits && glia_view_is_contiguous(&view));
      continue;
    }
    reshaped++;
    assert_true(fits && glia_view_same_shape(&result, &other));
    for (int64_t i = 0; i < glia_view_count(&view); i++) {
      assert_int_equal(element(&result, i), element(&view, i));
    }
  }
  assert_true(reshaped > 1000);
}

static void ranges_never_collide_and_merge_back(void **state) {
  (void)state;
  test_rng_t rng = {3};
  glia_ranges_t ranges = {0};
  glia_free_range_t taken[32] = {0};
  bool used[MOST] = {false};
  assert_true(glia_ranges_give(&ranges, 0, MOST));
  for (int round = 0; round < ROUNDS + 32; round++) {
    glia_free_range_t *range = &taken[round < ROUNDS ? test_integer(&rng, 0, 31) : round - ROUNDS];
    for (int64_t i = 0; i < range->size; i++) used[range->start + i] = false;
    if (range->size) assert_true(glia_ranges_give(&ranges, range->start, range->size));
    range->size = round < ROUNDS ? test_integer(&rng, 1, 16) : 0;
    if (range->size && (range->start = glia_ranges_take(&ranges, range->size)) < 0) range->size = 0;
    for (int64_t i = 0; i < range->size; i++) {
      assert_false(used[range->start + i]);
      used[range->start + i] = true;
    }
  }
  assert_true(ranges.count == 1 && ranges.items[0].size == MOST);
  glia_free(ranges.items);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_overlap_is_missed),
      cmocka_unit_test(reshaping_keeps_the_order_of_elements),
      cmocka_unit_test(ranges_never_collide_and_merge_back),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
