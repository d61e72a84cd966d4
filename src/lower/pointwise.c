#include "lower/pointwise.h"

enum { MAX_ROLES = 6 };

// What the arguments of a call have in common.
typedef struct survey {
  glia_view_t shape;
  glia_dtype_t dtype;
  int tensor_count;
  const glia_view_t *tensors[MAX_ROLES];
} survey_t;

static bool has_dtype(const glia_value_t *value, glia_dtype_t dtype) {
  if (tensor_of(value)) return value->tensor->dtype == dtype;
  if (value->kind == GLIA_VALUE_HOST) return value->dtype == dtype;
  return value->kind == GLIA_VALUE_BOOL && dtype == GLIA_BOOL;
}

static bool takes_part(char role, const glia_value_t *value) {
  return role != '-' && !(role == 'b' && is_none(value));
}

static bool find_common_type(const glia_builder_t *b, int flags,
                             const glia_value_t *const *operands, int count, glia_dtype_t *out) {
  glia_dtype_t dtype = glia_result_type(operands, count, b->call->default_float);
  for (int i = 0; i < count && flags & (NO_BOOLS | ONE_TYPE); i++) {
    bool is_tensor = tensor_of(operands[i]) || operands[i]->kind == GLIA_VALUE_HOST;
    REQUIRE(!(flags & NO_BOOLS && has_dtype(operands[i], GLIA_BOOL)));
    REQUIRE(!(flags & ONE_TYPE && is_tensor && !has_dtype(operands[i], dtype)));
  }
  if (flags & TO_FLOAT && !is_float(dtype)) dtype = b->call->default_float;
  *out = dtype;
  return (is_float(dtype) || !(flags & FLOAT_ONLY)) && (dtype != GLIA_BOOL || flags & TAKES_BOOL);
}

static bool take_survey(const glia_builder_t *b, const glia_pointwise_t *op, survey_t *survey) {
  const glia_value_t *operands[MAX_ROLES] = {NULL};
  int count = 0, role_count = (int)strlen(op->roles);
  survey->shape.ndim = 0;
  survey->tensor_count = 0;
  for (int n = 0; n < role_count; n++) {
    int i = op->flags & REVERSED ? role_count - 1 - n : n;
    const glia_value_t *value = &b->arguments[i];
    if (!takes_part(op->roles[i], value)) continue;
    if (op->roles[i] == 'm') {
      REQUIRE(tensor_of(value) && has_dtype(value, GLIA_BOOL));
    } else {
      operands[count++] = value;
    }
    if (tensor_of(value)) {
      REQUIRE(glia_shape_broadcast(&survey->shape, value->tensor));
      survey->tensors[survey->tensor_count++] = value->tensor;
    } else {
      REQUIRE(is_number(value));
    }
  }
  return find_common_type(b, op->flags, operands, count, &survey->dtype);
}

static glia_term_t load_operand(glia_map_t *m, const glia_value_t *value, char role, int flags) {
  const glia_view_t *tensor = tensor_of(value);
  bool rounds = flags & ROUNDS || !is_float(m->dtype);
  if (tensor) {
    if (role == 'm') return glia_map_load(m, tensor);
    if (tensor->ndim == 0 && !rounds) return load(m, tensor);
    return glia_map_cast(m, glia_map_load(m, tensor), m->dtype);
  }
  bool must_fit = role == 'b' || !is_float(m->dtype);
  if (must_fit && !glia_number_fits(value, m->dtype)) return glia_map_decline(m);
  // Rounded here, so that the passes still find a plain number.
  if (rounds && m->dtype == GLIA_BF16) {
    return constant(m, glia_bf16_to_f32(glia_f32_to_bf16((float)real_of(value))));
  }
  if (rounds && m->dtype == GLIA_F16) {
    return constant(m, glia_f16_to_f32(glia_f32_to_f16((float)real_of(value))));
  }
  return glia_map_value(m, value);
}

static glia_term_t load_divisor(glia_map_t *m, const glia_value_t *value) {
  if (!tensor_of(value)) {
    return real_of(value) == 0 ? glia_map_decline(m) : glia_map_parameter(m, value);
  }
  glia_view_t divisor = glia_build_converted(m->builder, value->tensor, m->dtype);
  divisor = glia_build_check(m->builder, &divisor, GLIA_CHECK_DIVISOR, 0, 0);
  return load(m, &divisor);
}

bool glia_lower_pointwise_as(glia_builder_t *b, const glia_pointwise_t *op) {
  survey_t survey;
  REQUIRE(take_survey(b, op, &survey));
  glia_dtype_t dtype = op->flags & GIVES_BOOL ? GLIA_BOOL : survey.dtype;
  glia_view_t result;
  if (b->destination) {
    result = *b->destination;
    REQUIRE(result.dtype == dtype ||
            (b->row->form & GLIA_IN_PLACE && glia_can_cast(dtype, result.dtype)));
  } else {
    int deciding = op->flags & CONTIGUOUS ? 0 : survey.tensor_count;
    result = glia_build_result(
        b, 0, glia_layout_following(&survey.shape, dtype, survey.tensors, deciding));
  }

  glia_map_t m;
  glia_map_begin(&m, b, &survey.shape, survey.dtype);
  glia_term_t x[MAX_ROLES] = {0};
  for (int i = 0; op->roles[i]; i++) {
    const glia_value_t *value = &b->arguments[i];
    if (!takes_part(op->roles[i], value) || op->roles[i] == 'n') continue;
    bool divides = i == 1 && op->flags & DIVIDES && is_integer(m.dtype) && !is_empty(&result);
    x[i] = divides ? load_divisor(&m, value) : load_operand(&m, value, op->roles[i], op->flags);
  }
  glia_term_t y = op->body ? op->body(&m, x) : glia_map_apply(&m, op->function, x[0], x[1], x[2]);
  glia_map_finish(&m, &result, y);
  return true;
}

bool glia_lower_pointwise(glia_builder_t *b) {
  return glia_lower_pointwise_as(b, b->row->pointwise);
}
