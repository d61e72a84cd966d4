// Loads and stores between tensors and tiles.
#include <math.h>

#include "kernels/primitives.h"
#include "support/arrays.h"

static const int64_t shapes[][2] = {{1, 1},  {1, 70}, {37, 1},  {9, 2},   {5, 3},  {7, 10},
                                    {3, 33}, {8, 8},  {16, 16}, {19, 35}, {32, 32}};

static int64_t offset_of(glia_tile_layout_t layout, int64_t i) {
  return i / layout.columns * layout.row_stride + i % layout.columns * layout.column_stride;
}

static void check_layout(glia_dtype_t dtype, glia_tile_layout_t layout, test_rng_t *rng) {
  int64_t count = layout.rows * layout.columns, span = offset_of(layout, count - 1) + 1;
  test_array_t source = test_array_random(dtype, span, dtype == GLIA_BOOL ? 0 : -999,
                                          dtype == GLIA_BOOL ? 1 : 999, rng);
  test_array_t tile = test_array(glia_dtype_lane(dtype), count);
  glia_primitives()->load[dtype](tile.data, source.data, &layout);
  for (int64_t i = 0; i < count; i++) {
    assert_close(test_get(tile, i), test_get(source, offset_of(layout, i)), 0);
  }
  if (layout.row_stride && layout.column_stride) {
    test_array_t target = test_array(dtype, span), expected = test_array(dtype, span);
    glia_primitives()->store[dtype](target.data, tile.data, &layout);
    for (int64_t i = 0; i < count; i++) test_set(expected, offset_of(layout, i), test_get(tile, i));
    assert_memory_equal(target.data, expected.data, span * glia_dtype_size(dtype));
    test_array_free(target), test_array_free(expected);
  }
  test_array_free(source), test_array_free(tile);
}

static void every_layout_moves_its_elements_only(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (glia_dtype_t dtype = 0; dtype < GLIA_DTYPE_COUNT; dtype++) {
    for (int s = 0; s < GLIA_COUNT(shapes); s++) {
      int64_t rows = shapes[s][0], columns = shapes[s][1];
      const int64_t strides[][2] = {{columns, 1},
                                    {columns + 3, 1},
                                    {2 * columns + 1, 2},
                                    {1, rows + 2},
                                    {0, 1},
                                    {0, 3},
                                    {1, 0},
                                    {0, 0}};
      for (int k = 0; k < GLIA_COUNT(strides); k++) {
        check_layout(dtype, (glia_tile_layout_t){rows, columns, strides[k][0], strides[k][1]},
                     &rng);
      }
    }
  }
}

static void halves_keep_their_bits(void **state) {
  (void)state;
  const glia_tile_layout_t layout = {1, 1 << 16, 0, 1};
  for (glia_dtype_t dtype = GLIA_BF16; dtype <= GLIA_F16; dtype++) {
    test_array_t all = test_array(dtype, layout.columns), back = test_array(dtype, layout.columns);
    test_array_t tile = test_array(GLIA_F32, layout.columns);
    for (int64_t i = 0; i < all.count; i++) ((uint16_t *)all.data)[i] = (uint16_t)i;
    glia_primitives()->load[dtype](tile.data, all.data, &layout);
    glia_primitives()->store[dtype](back.data, tile.data, &layout);
    for (int64_t i = 0; i < all.count; i++) {
      assert_close(test_get(tile, i), test_get(all, i), 0);
      assert_true(isnan(test_get(all, i)) ? isnan(test_get(back, i))
                                          : ((uint16_t *)back.data)[i] == i);
    }
    test_array_free(all), test_array_free(back), test_array_free(tile);
  }
}

static void stores_round_ties_to_even(void **state) {
  (void)state;
  const glia_tile_layout_t layout = {1, 20001, 0, 1};
  test_rng_t rng = {2};
  test_array_t tile = test_array(GLIA_F32, layout.columns);
  for (int64_t i = 0; i < tile.count; i++) {
    uint32_t kept = (uint32_t[]){~0U, ~0xfffU, ~0x7fffU}[i % 3];  // few bits make many ties
    ((uint32_t *)tile.data)[i] = i == 0 ? ~0U : (uint32_t)test_bits(&rng) & kept;
  }
  for (glia_dtype_t dtype = GLIA_BF16; dtype <= GLIA_F16; dtype++) {
    test_array_t out = test_array(dtype, tile.count), expected = test_array(dtype, tile.count);
    glia_primitives()->store[dtype](out.data, tile.data, &layout);
    for (int64_t i = 0; i < tile.count; i++) {
      test_set(expected, i, test_get(tile, i));
      assert_close(test_get(out, i), test_get(expected, i), 0);
    }
    test_array_free(out), test_array_free(expected);
  }
  test_array_free(tile);
}

static void any_nonzero_byte_is_true(void **state) {
  (void)state;
  uint8_t bytes[256], tile[256];
  for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)i;
  glia_primitives()->load[GLIA_BOOL](tile, bytes, &(glia_tile_layout_t){1, 256, 0, 1});
  for (int i = 0; i < 256; i++) assert_int_equal(tile[i], i != 0);
}

static void offsets_pass_32_bits(void **state) {
  (void)state;
  enum { SIDE = 16, COUNT = SIDE * SIDE };
  const int64_t far = (INT64_C(1) << 32) / (SIDE - 1) + 1;
  const glia_tile_layout_t layouts[] = {{SIDE, SIDE, far, 1}, {SIDE, SIDE, 1, far}};
  test_array_t tensor = test_array_sparse(GLIA_F32, (SIDE - 1) * far + SIDE);
  float tile[COUNT], back[COUNT];
  for (int i = 0; i < COUNT; i++) tile[i] = (float)i;
  for (int k = 0; k < GLIA_COUNT(layouts); k++) {
    glia_primitives()->store[GLIA_F32](tensor.data, tile, &layouts[k]);
    glia_primitives()->load[GLIA_F32](back, tensor.data, &layouts[k]);
    for (int i = 0; i < COUNT; i++) {
      assert_close(test_get(tensor, offset_of(layouts[k], i)), i, 0);
      assert_close(back[i], i, 0);
    }
  }
  test_array_free(tensor);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_layout_moves_its_elements_only),
      cmocka_unit_test(halves_keep_their_bits),
      cmocka_unit_test(stores_round_ties_to_even),
      cmocka_unit_test(any_nonzero_byte_is_true),
      cmocka_unit_test(offsets_pass_32_bits),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
