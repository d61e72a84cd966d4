// Matrix products. Each becomes a batched MATMUL; float64 and integer matrices are left to PyTorch.
#include "lower/map.h"
#include "lower/operators.h"

// The variant: how many dimensions the two factors have, as decimal digits.
enum { MATRIX_VECTOR = 21, MATRIX_MATRIX = 22, BATCHED = 33 };

// Some overloads have the result's type as an argument after the factors.
static bool has_result_type(const glia_builder_t *b, int first) {
  return is_given(b, first + 2) && b->arguments[first + 2].kind == GLIA_VALUE_DTYPE;
}

// A vector becomes a column, and a matrix a batch of one.
static glia_view_t as_batch(const glia_view_t *view) {
  glia_view_t batch = view->ndim == 1 ? glia_view_unsqueeze(view, 1) : *view;
  return batch.ndim == 2 ? glia_view_unsqueeze(&batch, 0) : batch;
}

// Checks the factors, which are arguments `first` and the next, and finds their product's layout.
static bool find_layout(const glia_builder_t *b, int first, glia_view_t *layout) {
  const glia_view_t *left = tensor_at(b, first), *right = tensor_at(b, first + 1);
  REQUIRE(left && right && left->dtype == right->dtype && is_kernel_float(left->dtype));
  REQUIRE(10 * left->ndim + right->ndim == b->row->variant);
  int batched = b->row->variant == BATCHED;
  REQUIRE(left->shape[batched + 1] == right->shape[batched]);
  REQUIRE(!batched || left->shape[0] == right->shape[0]);
  int64_t shape[3] = {left->shape[0], left->shape[1]};
  if (right->ndim > 1) shape[batched + 1] = right->shape[batched + 1];
  REQUIRE(glia_shape_is_sane(right->ndim, shape));
  glia_dtype_t dtype = has_result_type(b, first) ? b->arguments[first + 2].dtype : left->dtype;
  *layout = glia_view_contiguous(GLIA_ABSENT, dtype, right->ndim, shape);
  return dtype == left->dtype || dtype == GLIA_F32;
}

// Batches that share their right factor are so many more rows, and packing that factor pays only
// for many rows. `matmul` gives such batches for a transposed activation: [length, batch, width].
static void prefer_rows_to_batches(glia_view_t views[4]) {
  enum { RIGHT = 2 };
  int64_t batches = views->shape[0], rows = views->shape[1];
  if (views[RIGHT].stride[0] != 0 || batches <= rows) return;
  views[RIGHT].shape[0] = rows;
  for (int k = 0; k < 4; k++) {
    if (k != RIGHT && views[k].ndim == 3) glia_view_permute(&views[k], (int[]){1, 0, 2});
  }
}

// `bias` is NULL or has the shape of `product`.
static void multiply(glia_builder_t *b, int first, const glia_view_t *product,
                     const glia_view_t *bias) {
  const glia_view_t *left = tensor_at(b, first), *right = tensor_at(b, first + 1);
  if (!is_empty(left)) {
    glia_view_t views[] = {as_batch(product), as_batch(left), as_batch(right),
                           bias ? as_batch(bias) : GLIA_NO_VIEW};
    prefer_rows_to_batches(views);
    glia_build_matmul(b, views[0], views[1], views[2], views[3], b->call->may_trade_accuracy);
  } else if (bias) {
    glia_build_copy(b, product, bias);
  } else {
    glia_build_fill(b, product, 0);
  }
}

static bool lower_product(glia_builder_t *b) {
  glia_view_t layout;
  REQUIRE(find_layout(b, 0, &layout));
  glia_view_t result = glia_build_result(b, 0, layout);
  multiply(b, 0, &result, NULL);
  return true;
}

// (bias, left, right, beta, alpha): beta * bias + alpha * left @ right. With beta 0 the bias is not
// read, so that its NaNs do not spread.
static bool lower_biased_product(glia_builder_t *b) {
  glia_view_t layout;
  REQUIRE(tensor_at(b, 0) && find_layout(b, 1, &layout));
  glia_view_t bias = *tensor_at(b, 0);
  REQUIRE(bias.dtype == layout.dtype || bias.dtype == tensor_at(b, 1)->dtype);
  REQUIRE(glia_view_broadcast(&bias, layout.ndim, layout.shape));
  int beta_place = 3 + has_result_type(b, 1), alpha_place = beta_place + 1;
  double beta = real_at(b, beta_place), alpha = real_at(b, alpha_place);
  REQUIRE(alpha != 0);  // BLAS then reads no factor

  bool accumulates = b->destination && glia_view_equal(b->destination, tensor_at(b, 0));
  glia_view_t result =
      accumulates ? glia_build_updated_result(b, layout) : glia_build_result(b, 0, layout);
  glia_view_t batch = as_batch(&result);
  bool is_packed = batch.stride[2] == 1 || batch.shape[2] == 1;
  if (alpha == 1 && (beta == 0 || beta == 1) && is_packed) {
    multiply(b, 1, &result, beta == 1 ? &bias : NULL);
    return true;
  }
  glia_view_t product = glia_build_temporary(b, glia_layout_contiguous(&layout, GLIA_F32));
  multiply(b, 1, &product, NULL);
  glia_map_t m;
  glia_map_begin(&m, b, &result, GLIA_F32);
  // A sum of no terms adds nothing, even if alpha is infinite. Only -0 leaves every sign alone.
  bool has_terms = !is_empty(tensor_at(b, 1));
  glia_term_t y = load(&m, &product);
  y = mul(&m, y, has_terms ? parameter(&m, alpha_place) : constant(&m, beta == 0 ? 1 : -1));
  if (beta != 0) y = mul_add(&m, parameter(&m, beta_place), load(&m, &bias), y);
  glia_map_finish(&m, &result, y);
  return true;
}

static bool lower_dot(glia_builder_t *b) {
  const glia_view_t *x = tensor_at(b, 0), *y = tensor_at(b, 1);
  REQUIRE(x && y && x->ndim == 1 && glia_view_same_shape(x, y) && x->dtype == y->dtype);
  glia_view_t result = glia_build_result(b, 0, scalar_layout(x->dtype));
  glia_map_t m;
  glia_map_begin(&m, b, x, x->dtype);
  glia_map_reduce(&m, &result, GLIA_FN_ADD, mul(&m, load(&m, x), load(&m, y)));
  return true;
}

#define PRODUCT(name, out_name, lower, shapes) \
  TRADING_ROW(name, GLIA_NEW, lower, shapes), TRADING_ROW(out_name, GLIA_OUT, lower, shapes)
#define PRODUCTS(name, biased, shapes)                              \
  PRODUCT(name, name ".out", lower_product, shapes),                \
      PRODUCT(biased, biased ".out", lower_biased_product, shapes), \
      TRADING_ROW(biased "_", GLIA_IN_PLACE, lower_biased_product, shapes)

static const glia_operator_t rows[] = {
    PRODUCTS("mm", "addmm", MATRIX_MATRIX),
    PRODUCTS("bmm", "baddbmm", BATCHED),
    PRODUCTS("mv", "addmv", MATRIX_VECTOR),
    PRODUCT("mm.dtype", "mm.dtype_out", lower_product, MATRIX_MATRIX),
    PRODUCT("bmm.dtype", "bmm.dtype_out", lower_product, BATCHED),
    PRODUCT("addmm.dtype", "addmm.dtype_out", lower_biased_product, MATRIX_MATRIX),
    PRODUCT("baddbmm.dtype", "baddbmm.dtype_out", lower_biased_product, BATCHED),
    ROW("dot", GLIA_NEW, lower_dot, 0),
};

const glia_family_t glia_matmul_family = {rows, GLIA_COUNT(rows)};
