#include "support/calls.h"

#include "base/status.h"
#include "lower/lower.h"

glia_status_t test_call(const char *name, glia_view_t *result, glia_value_t *arguments, int count) {
  glia_call_t call = {.op = glia_operator_find(name),
                      .argument_count = count,
                      .arguments = arguments,
                      .default_float = GLIA_F32};
  if (call.op < 0) return glia_fail(GLIA_INVALID, "no operator %s", name);
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_queue_call(0, &call);
  if (result) *result = status == GLIA_OK ? *call.results[0].tensor : GLIA_NO_VIEW;
  for (int r = 1; r < GLIA_MAX_RESULTS && status == GLIA_OK; r++) {
    if (call.results[r].kind == GLIA_VALUE_TENSOR) test_free_tensor(call.results[r].tensor);
  }
  return status;
}

glia_status_t test_matrix(glia_view_t *matrix, int64_t rows, int64_t columns, float value) {
  *matrix = glia_view_contiguous(GLIA_ABSENT, GLIA_F32, 2, (int64_t[]){rows, columns});
  GLIA_TRY(glia_buffer_create(0, rows * columns * (int64_t)sizeof value, &matrix->buffer));
  void *memory;
  glia_status_t status = glia_buffer_map(matrix->buffer, GLIA_ACCESS_REPLACE, &memory);
  for (int64_t i = 0; status == GLIA_OK && i < rows * columns; i++) ((float *)memory)[i] = value;
  if (status != GLIA_OK) test_free_tensor(matrix);
  return status;
}

glia_status_t test_read(const glia_view_t *matrix, float *out_value) {
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_queue_synchronize();
  GLIA_TRY(status);
  void *memory;
  GLIA_TRY(glia_buffer_map(matrix->buffer, GLIA_ACCESS_READ, &memory));
  *out_value = ((const float *)memory)[matrix->offset];
  return GLIA_OK;
}

void test_free_tensor(glia_view_t *tensor) {
  if (tensor->buffer >= 0) glia_buffer_free(tensor->buffer);
  *tensor = GLIA_NO_VIEW;
}
