// The public API's operator calls: holds the arguments to the schema, fills in its defaults, and
// hands them to the queue in the form that the shim does.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/public.h"
#include "api/schemas.h"
#include "base/arena.h"
#include "base/text.h"
#include "lower/lower.h"

static glia_arena_t arena;  // holds one call's values; guarded by the lock

const char *glia_operator_name(size_t index) {
  return index < glia_schema_count ? glia_schemas[index].name : NULL;
}

// ---- Arguments ----

static glia_status_t make_tensor(glia_tensor_t tensor, glia_value_t *value) {
  *value = (glia_value_t){GLIA_VALUE_TENSOR, .tensor = GLIA_ARENA_NEW(&arena, glia_view_t, 1)};
  return value->tensor ? glia_tensors_find(tensor, value->tensor) : GLIA_OUT_OF_MEMORY;
}

static glia_status_t make_integer(int64_t integer, bool is_bool, glia_value_t *value) {
  GLIA_REQUIRE(!is_bool || integer == 0 || integer == 1, "%" PRId64 " is not 0 or 1", integer);
  *value = (glia_value_t){is_bool ? GLIA_VALUE_BOOL : GLIA_VALUE_INT, .integer = integer};
  return GLIA_OK;
}

static glia_status_t begin_list(size_t count, glia_value_t *value) {
  GLIA_REQUIRE(count <= GLIA_MAX_LIST, "a list of %zu is past the limit of %d", count,
               GLIA_MAX_LIST);
  *value = (glia_value_t){GLIA_VALUE_LIST, .count = (int64_t)count,
                          .items = GLIA_ARENA_NEW(&arena, glia_value_t, count)};
  return value->items ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

static glia_status_t make_list(const glia_parameter_t *parameter, const glia_arg_t *arg,
                               glia_value_t *value) {
  bool of_tensors = arg->kind == GLIA_ARG_TENSORS;
  bool of_bools = parameter->kind == GLIA_PARAMETER_BOOLS;
  GLIA_REQUIRE(arg->count == 0 || (of_tensors ? arg->tensors != NULL : arg->integers != NULL),
               "the list is NULL");
  GLIA_REQUIRE(!of_bools || arg->count == parameter->count, "it has %d items, not %zu",
               parameter->count, arg->count);
  GLIA_TRY(begin_list(arg->count, value));
  for (size_t i = 0; i < arg->count; i++) {
    if (!of_tensors) {
      GLIA_TRY(make_integer(arg->integers[i], of_bools, &value->items[i]));
    } else if (arg->tensors[i].id || parameter->kind != GLIA_PARAMETER_INDICES) {
      GLIA_TRY(make_tensor(arg->tensors[i], &value->items[i]));
    }
  }
  return GLIA_OK;
}

static bool takes(const glia_parameter_t *parameter, glia_arg_kind_t kind) {
  if (kind == GLIA_ARG_NONE) return parameter->optional;
  switch (parameter->kind) {
    case GLIA_PARAMETER_TENSOR: return kind == GLIA_ARG_TENSOR;
    case GLIA_PARAMETER_TENSORS:
    case GLIA_PARAMETER_INDICES: return kind == GLIA_ARG_TENSORS;
    case GLIA_PARAMETER_NUMBER:
    case GLIA_PARAMETER_REAL: return kind == GLIA_ARG_REAL || kind == GLIA_ARG_INT;
    case GLIA_PARAMETER_INT:
    case GLIA_PARAMETER_BOOL: return kind == GLIA_ARG_INT;
    case GLIA_PARAMETER_INTS:
    case GLIA_PARAMETER_BOOLS: return kind == GLIA_ARG_INTS;
    case GLIA_PARAMETER_TYPE: return kind == GLIA_ARG_TYPE;
    case GLIA_PARAMETER_STRING: return kind == GLIA_ARG_STRING;
    default: return false;
  }
}

// `value` starts as none.
static glia_status_t convert(const glia_parameter_t *parameter, const glia_arg_t *arg,
                             glia_value_t *value) {
#define WANTED(id, text) text,
  static const char *const wanted[] = {GLIA_PARAMETER_KINDS(WANTED)};
#undef WANTED
  GLIA_REQUIRE(takes(parameter, arg->kind), "it must be %s%s", wanted[parameter->kind],
               parameter->optional && parameter->kind != GLIA_PARAMETER_UNUSED ? ", or none" : "");
  switch (arg->kind) {
    case GLIA_ARG_NONE: return GLIA_OK;
    case GLIA_ARG_TENSOR: return make_tensor(arg->tensor, value);
    case GLIA_ARG_INT:
      if (parameter->kind != GLIA_PARAMETER_REAL) {
        return make_integer(arg->integer, parameter->kind == GLIA_PARAMETER_BOOL, value);
      }
      *value = (glia_value_t){GLIA_VALUE_REAL, .real = (double)arg->integer};
      return GLIA_OK;
    case GLIA_ARG_REAL: *value = (glia_value_t){GLIA_VALUE_REAL, .real = arg->real}; return GLIA_OK;
    case GLIA_ARG_TYPE:
      value->kind = GLIA_VALUE_DTYPE;
      return glia_type_to_dtype(arg->type, &value->dtype);
    case GLIA_ARG_STRING:
      GLIA_REQUIRE(arg->string, "the string is NULL");
      *value = (glia_value_t){GLIA_VALUE_STRING, .count = (int64_t)strlen(arg->string),
                              .string = arg->string};
      return GLIA_OK;
    default: return make_list(parameter, arg, value);
  }
}

static glia_status_t make_default(const glia_parameter_t *parameter, glia_value_t *value) {
  GLIA_REQUIRE(parameter->has_default, "it is missing, and has no default");
  if (parameter->optional) return GLIA_OK;
  int64_t integer = (int64_t)parameter->value;
  if (parameter->kind == GLIA_PARAMETER_INTS) {
    GLIA_TRY(begin_list(parameter->count, value));
    for (int i = 0; i < parameter->count; i++) {
      value->items[i] = (glia_value_t){GLIA_VALUE_INT, .integer = integer};
    }
    return GLIA_OK;
  }
  glia_arg_t arg = {GLIA_ARG_INT, .integer = integer};
  if ((double)integer != parameter->value)
    arg = (glia_arg_t){GLIA_ARG_REAL, .real = parameter->value};
  if (parameter->kind == GLIA_PARAMETER_STRING)
    arg = (glia_arg_t){GLIA_ARG_STRING, .string = "none"};
  return convert(parameter, &arg, value);
}

static glia_status_t bind(const glia_schema_t *schema, const glia_arg_t *args, size_t arg_count,
                          glia_call_t *call) {
  glia_arena_reset(&arena);
  call->argument_count = schema->parameter_count;
  call->arguments = GLIA_ARENA_NEW(&arena, glia_value_t, schema->parameter_count);
  if (!call->arguments) return GLIA_OUT_OF_MEMORY;
  for (int i = 0; i < schema->parameter_count; i++) {
    const glia_parameter_t *parameter = &schema->parameters[i];
    glia_status_t status = (size_t)i < arg_count ? convert(parameter, &args[i], &call->arguments[i])
                                                 : make_default(parameter, &call->arguments[i]);
    if (status != GLIA_OK) {
      return glia_fail(status, "%s: argument %d (%s): %s", schema->name, i, parameter->name,
                       glia_message());
    }
  }
  return GLIA_OK;
}

// ---- A call that the lowering declines ----

static void print_value(glia_text_t *text, const glia_value_t *value) {
  enum { SHOWN = 8 };
  char tensor[256];
  switch (value->kind) {
    case GLIA_VALUE_BOOL:
    case GLIA_VALUE_INT: glia_text_print(text, "%" PRId64, value->integer); break;
    case GLIA_VALUE_REAL: glia_text_print(text, "%g", value->real); break;
    case GLIA_VALUE_DTYPE: glia_text_print(text, "%s", glia_dtype_name(value->dtype)); break;
    case GLIA_VALUE_STRING: glia_text_print(text, "'%.40s'", value->string); break;
    case GLIA_VALUE_TENSOR:
      glia_describe_view(tensor, sizeof tensor, value->tensor);
      glia_text_print(text, "%s", tensor);
      break;
    case GLIA_VALUE_LIST:
      glia_text_print(text, "[");
      for (int64_t i = 0; i < glia_min(value->count, SHOWN); i++) {
        if (i > 0) glia_text_print(text, ", ");
        print_value(text, &value->items[i]);
      }
      glia_text_print(text, value->count > SHOWN ? ", ...]" : "]");
      break;
    default: glia_text_print(text, "none");
  }
}

static glia_status_t refuse(const glia_schema_t *schema, const glia_call_t *call) {
  glia_text_t text = {0};
  for (int i = 0; i < call->argument_count; i++) {
    glia_text_print(&text, "%s%s=", i ? ", " : "", schema->parameters[i].name);
    print_value(&text, &call->arguments[i]);
  }
  char *listed;
  GLIA_TRY(glia_text_finish(&text, &listed));
  glia_set_message(
      "%s does not take these arguments (their shapes, types or values do not fit, they overlap "
      "the tensor that it writes, or Glia has no kernel for them): %s",
      schema->name, listed);
  glia_free(listed);
  return GLIA_UNSUPPORTED;
}

// ---- The call ----

static glia_status_t call_operator(const glia_schema_t *schema, const glia_arg_t *args,
                                   size_t arg_count, glia_tensor_t *results) {
  glia_call_t call = {.op = glia_operator_find(schema->name),
                      .default_float = GLIA_F32,
                      .random = &glia_public_random,
                      .has_cpu_shapes = true};
  GLIA_TRY(bind(schema, args, arg_count, &call));
  GLIA_TRY(glia_tensors_reserve(results, (size_t)schema->result_count));
  glia_status_t status = glia_queue_call(0, &call);
  for (int r = 0; r < schema->result_count; r++) {
    if (status == GLIA_OK && call.results[r].kind == GLIA_VALUE_TENSOR) {
      glia_tensors_fill(results[r], call.results[r].tensor);
    } else {
      glia_tensors_discard(&results[r], 1);
    }
  }
  return status == GLIA_UNSUPPORTED ? refuse(schema, &call) : status;
}

static int by_name(const void *name, const void *schema) {
  return strcmp(name, ((const glia_schema_t *)schema)->name);
}

static glia_status_t refuse_name(const char *name) {
  char overloads[256] = "";
  size_t length = strcspn(name, ".");
  for (const glia_schema_t *s = glia_schemas; s < glia_schemas + glia_schema_count; s++) {
    if (strcspn(s->name, ".") != length || strncmp(s->name, name, length) != 0) continue;
    size_t at = strlen(overloads);
    (void)snprintf(overloads + at, sizeof overloads - at, "%s%s", at ? ", " : "; there is ",
                   s->name);
  }
  return glia_fail(GLIA_INVALID, "there is no operator '%.100s'%s", name,
                   *overloads ? overloads : "; glia_operator_name lists them");
}

static glia_status_t check_and_call(const char *name, const glia_arg_t *args, size_t arg_count,
                                    glia_tensor_t *results, size_t result_count) {
  GLIA_REQUIRE(name, "the operator's name is NULL");
  const glia_schema_t *schema =
      bsearch(name, glia_schemas, glia_schema_count, sizeof *schema, by_name);
  if (!schema) return refuse_name(name);
  GLIA_REQUIRE(args || arg_count == 0, "%s: args is NULL", name);
  GLIA_REQUIRE(arg_count <= (size_t)schema->parameter_count,
               "%s takes at most %d arguments, not %zu", name, schema->parameter_count, arg_count);
  GLIA_REQUIRE(result_count == (size_t)schema->result_count, "%s gives %d results, not %zu", name,
               schema->result_count, result_count);
  GLIA_RETURN_LOCKED(call_operator(schema, args, arg_count, results));
}

glia_status_t glia_operator_call(const char *name, const glia_arg_t *args, size_t arg_count,
                                 glia_tensor_t *out_results, size_t result_count) {
  GLIA_REQUIRE(out_results || result_count == 0, "out_results is NULL");
  GLIA_REQUIRE(result_count <= GLIA_MAX_RESULTS, "no operator gives %zu results", result_count);
  // Written last, since a list among the arguments may be the same array.
  glia_tensor_t results[GLIA_MAX_RESULTS] = {{0}};
  glia_status_t status = check_and_call(name, args, arg_count, results, result_count);
  for (size_t r = 0; r < result_count; r++) out_results[r] = results[r];
  return status;
}
