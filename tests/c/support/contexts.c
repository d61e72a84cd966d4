#include "support/contexts.h"

#include <stdio.h>

#include "lower/lower.h"
#include "runtime/storage.h"
#include "runtime/tracing.h"

static const glia_traced_parameter_t reads[] = {{"self", false, true}, {"other", false, true}};
static const glia_traced_parameter_t updates[] = {{"self", true, true}, {"other", false, true}};

const glia_traced_operator_t test_mm = {"aten::mm", "", false, reads};
const glia_traced_operator_t test_relu = {"aten::relu", "", false, reads};
const glia_traced_operator_t test_mul_ = {"aten::mul_", "Tensor", false, updates};

glia_context_t *test_context_create(void) {
  glia_config_t config;
  glia_context_t *context =
      glia_config_read(&config) == GLIA_OK ? glia_alloc(sizeof *context) : NULL;
  if (!context) return NULL;
  glia_context_init(context);
  glia_context_configure(context, &config);
  return context;
}

void test_context_destroy(glia_context_t *context) {
  glia_context_release(context);
  glia_free(context);
}

static glia_status_t leave(glia_context_t *context, glia_status_t status) {
  glia_lock_give(&context->lock);
  return status;
}

glia_status_t test_context_matrix(glia_context_t *context, int64_t width, float value,
                                  glia_view_t *out_matrix) {
  *out_matrix = glia_view_contiguous(GLIA_ABSENT, GLIA_F32, 2, (int64_t[]){width, width});
  void *memory;
  glia_lock_take(&context->lock);
  glia_status_t status =
      glia_storage_create(context, 0, glia_view_end(out_matrix), &out_matrix->buffer);
  if (status == GLIA_OK) {
    status = glia_storage_map(context, out_matrix->buffer, GLIA_ACCESS_REPLACE, &memory);
  }
  for (int64_t i = 0; status == GLIA_OK && i < width * width; i++) ((float *)memory)[i] = value;
  return leave(context, status);
}

glia_status_t test_context_call(glia_context_t *context, const glia_traced_operator_t *op,
                                glia_view_t *result, glia_value_t *arguments, int count) {
  char name[64];
  (void)snprintf(name, sizeof name, "%s%s%s", op->name + strlen("aten::"), *op->overload ? "." : "",
                 op->overload);
  glia_call_t call = {.op = glia_operator_find(name),
                      .argument_count = count,
                      .arguments = arguments,
                      .default_float = GLIA_F32};
  glia_traced_call_t traced = {.op = op, .arguments = arguments, .argument_count = count};
  glia_lock_take(&context->lock);
  bool is_traced = glia_trace_wants_calls(&context->trace);
  if (is_traced) glia_tracing_call(context, GLIA_EVENT_CALL_BEGINS, &traced);
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_call_record(context, 0, &call);
  if (result) *result = status == GLIA_OK ? *call.results[0].tensor : GLIA_NO_VIEW;
  traced.results = call.results;
  traced.result_count = status == GLIA_OK && result;
  if (is_traced) glia_tracing_call(context, GLIA_EVENT_CALL_ENDS, &traced);
  return leave(context, status);
}

glia_status_t test_context_read(glia_context_t *context, const glia_view_t *matrix,
                                float *out_value) {
  glia_lock_take(&context->lock);
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_queue_finish(context);
  void *memory;
  if (status == GLIA_OK)
    status = glia_storage_map(context, matrix->buffer, GLIA_ACCESS_READ, &memory);
  if (status == GLIA_OK) *out_value = ((const float *)memory)[matrix->offset];
  return leave(context, status);
}

void test_context_free(glia_context_t *context, const glia_view_t *tensor) {
  glia_lock_take(&context->lock);
  if (tensor->buffer >= 0) glia_storage_free(context, tensor->buffer);
  glia_lock_give(&context->lock);
}
