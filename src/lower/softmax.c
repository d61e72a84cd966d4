// Softmax and its relatives, along any dimension. Float64 is left to PyTorch.
#include "lower/operators.h"
#include "lower/rows.h"

// The variant, and the instruction's attribute.
enum { PLAIN, LOGARITHM, SAFE };

// (x, dim, half_to_float), or for the safe one (x, dim, dtype).
static bool lower_forward(glia_builder_t *b) {
  REQUIRE(tensor_at(b, 0));
  glia_view_t x = *tensor_at(b, 0);
  if (b->row->variant == SAFE) x = glia_build_converted(b, &x, dtype_or(&b->arguments[2], x.dtype));
  bool widens = b->row->variant != SAFE && integer_at(b, 2);
  int dim = glia_wrap_dim(integer_at(b, 1), x.ndim);
  REQUIRE(dim >= 0 && is_kernel_float(x.dtype) && (!widens || x.dtype == GLIA_F16));

  glia_view_t result =
      glia_build_result(b, 0, glia_layout_contiguous(&x, widens ? GLIA_F32 : x.dtype));
  glia_view_t input = glia_rows_read(b, &x, dim), output = glia_rows_to_write(b, &result, dim);
  glia_build(b, (glia_instruction_t){GLIA_OP_SOFTMAX, VIEWS(1, output, input),
                                     ATTRIBUTES({b->row->variant})});
  glia_rows_written(b, &result, dim, &output);
  return true;
}

// (grad_y, y, dim, the type of x)
static bool lower_backward(glia_builder_t *b) {
  const glia_view_t *grad_y = tensor_at(b, 0), *y = tensor_at(b, 1);
  REQUIRE(grad_y && y && glia_view_same_shape(grad_y, y) && grad_y->dtype == y->dtype);
  glia_dtype_t dtype = dtype_or(&b->arguments[3], y->dtype);
  int dim = glia_wrap_dim(integer_at(b, 2), y->ndim);
  REQUIRE(dim >= 0 && is_kernel_float(y->dtype));
  REQUIRE(dtype == y->dtype || (dtype == GLIA_F16 && y->dtype == GLIA_F32));

  // The strides are those of PyTorch's meta kernels.
  const glia_view_t *deciding[] = {grad_y, y};
  glia_view_t result = glia_build_result(
      b, 0, glia_layout_following(y, dtype, deciding, b->row->variant == LOGARITHM ? 2 : 0));
  glia_view_t grad_rows = glia_rows_read(b, grad_y, dim), y_rows = glia_rows_read(b, y, dim);
  glia_view_t output = glia_rows_to_write(b, &result, dim);
  glia_build(b, (glia_instruction_t){GLIA_OP_SOFTMAX_BACKWARD, VIEWS(1, output, grad_rows, y_rows),
                                     ATTRIBUTES({b->row->variant})});
  glia_rows_written(b, &result, dim, &output);
  return true;
}

static const glia_operator_t rows[] = {
    ROW_AND_OUT("_softmax", "_softmax.out", lower_forward, PLAIN),
    ROW_AND_OUT("_log_softmax", "_log_softmax.out", lower_forward, LOGARITHM),
    ROW("_safe_softmax", GLIA_NEW, lower_forward, SAFE),
    ROW_AND_OUT("_softmax_backward_data", "_softmax_backward_data.out", lower_backward, PLAIN),
    ROW_AND_OUT("_log_softmax_backward_data", "_log_softmax_backward_data.out", lower_backward,
                LOGARITHM),
};

const glia_family_t glia_softmax_family = {rows, GLIA_COUNT(rows)};
