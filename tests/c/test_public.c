// The public API: what it computes, what it refuses, and several threads in it at once.
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "api/private.h"
#include "api/schemas.h"
#include "lower/lower.h"
#include "support/public.h"
#include "support/testing.h"

#define assert_refused(call, code, words)                                     \
  do {                                                                        \
    assert_int_equal(call, code);                                             \
    if (!strstr(glia_last_error(), words)) fail_msg("%s", glia_last_error()); \
  } while (0)
#define assert_invalid(call, words) assert_refused(call, GLIA_INVALID, words)

#define assert_floats(tensor, ...)                                    \
  do {                                                                \
    float expected_[] = {__VA_ARGS__}, found_[GLIA_COUNT(expected_)]; \
    assert_ok(glia_tensor_read(tensor, found_, sizeof found_));       \
    assert_memory_equal(found_, expected_, sizeof found_);            \
  } while (0)

// [[1, 2, 3], [4, 5, 6]]
static glia_tensor_t two_by_three(void) {
  glia_tensor_t x;
  assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(2, 3), &x));
  assert_ok(glia_tensor_write(x, (float[]){1, 2, 3, 4, 5, 6}, 24));
  return x;
}

static void views_share_their_storage_and_outlive_their_base(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three(), transpose, column, repeated;
  assert_ok(test_transpose(x, &transpose));
  assert_floats(transpose, 1, 4, 2, 5, 3, 6);
  assert_ok(glia_tensor_view(x, &(glia_tensor_info_t){GLIA_TYPE_FLOAT32, 1, {2}, {3}, 1}, &column));
  assert_ok(glia_tensor_write(column, (float[]){-2, -5}, 8));
  assert_floats(x, 1, -2, 3, 4, -5, 6);
  assert_ok(glia_tensor_view(x, &(glia_tensor_info_t){GLIA_TYPE_FLOAT32, 2, {2, 2}, {0, 1}, 4},
                             &repeated));
  assert_ok(glia_tensor_free(x));
  assert_ok(OP("neg_", NULL, 0, T(column)));
  assert_floats(repeated, 5, 6, 5, 6);
  assert_invalid(glia_tensor_write(repeated, (float[4]){0}, 16), "may share memory");
}

static void tensors_of_every_type_start_as_zeros(void **state) {
  (void)state;
  const size_t sizes[] = {0, 4, 8, 2, 2, 8, 4, 2, 1, 1, 1};
  for (glia_type_t type = GLIA_TYPE_FLOAT32; type <= GLIA_TYPE_BOOL; type++) {
    glia_tensor_t x, empty, real;
    char bytes[16] = {1, 1};
    glia_tensor_info_t info;
    assert_ok(glia_tensor_create(type, SHAPE(2), &x));
    assert_ok(glia_tensor_describe(x, &info));
    assert_true(info.type == type && info.rank == 1 && info.shape[0] == 2 && info.strides[0] == 1);
    assert_ok(glia_tensor_read(x, bytes, 2 * sizes[type]));
    assert_memory_equal(bytes, (char[16]){0}, 16);
    assert_ok(OP("fill_.Scalar", NULL, 0, T(x), I(1)));
    if (type == GLIA_TYPE_BOOL) assert_ok(glia_tensor_write(x, (char[]){2, -1}, 2));
    assert_ok(OP("_to_copy", &real, 1, T(x), {GLIA_ARG_TYPE, .type = GLIA_TYPE_FLOAT32}));
    assert_floats(real, 1, 1);
    assert_ok(glia_tensor_create(type, SHAPE(3, 0), &empty));
    assert_ok(glia_tensor_write(empty, NULL, 0));
    assert_ok(glia_tensor_read(empty, NULL, 0));
  }
}

static void operators_take_lists_strings_and_defaults(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three(), y, pair[2], range;
  assert_ok(OP("add.Tensor", &y, 1, T(x), T(x)));
  assert_floats(y, 2, 4, 6, 8, 10, 12);
  assert_ok(OP("add.Tensor", &y, 1, T(x), T(x), R(-0.5)));
  assert_floats(y, 0.5F, 1, 1.5F, 2, 2.5F, 3);
  assert_ok(OP("sum.dim_IntList", &y, 1, T(x), INTS(1)));
  assert_ok(OP("cat", &y, 1, TENSORS(y, y)));
  assert_floats(y, 6, 15, 6, 15);
  assert_ok(OP("max.dim", pair, 2, T(x), I(0)));
  assert_floats(pair[0], 4, 5, 6);
  assert_ok(OP("arange.start_step", &range, 1, I(2), I(-1), I(-2)));
  assert_ok(OP("index.Tensor", &y, 1, T(x), TENSORS({0}, range)));
  assert_floats(y, 3, 1, 6, 4);
  assert_ok(
      OP("div.Tensor_mode", &y, 1, T(pair[0]), T(pair[0]), {GLIA_ARG_STRING, .string = "floor"}));
  assert_ok(OP("neg_", NULL, 0, T(y)));
  assert_ok(OP("leaky_relu", &y, 1, T(y)));
  assert_floats(y, -0.01F, -0.01F, -0.01F);
  assert_ok(OP("gelu", &y, 1, T(x)));
}

static void a_seed_repeats_the_random_numbers(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three();
  float drawn[3][6];
  for (int i = 0; i < 3; i++) {
    if (i != 1) assert_ok(glia_seed(7));
    assert_ok(OP("uniform_", NULL, 0, T(x)));
    assert_ok(glia_tensor_read(x, drawn[i], sizeof drawn[i]));
  }
  assert_memory_not_equal(drawn[0], drawn[1], sizeof drawn[0]);
  assert_memory_equal(drawn[0], drawn[2], sizeof drawn[0]);
}

static void a_large_bfloat16_product_is_never_left_to_pytorch(void **state) {
  (void)state;
  glia_tensor_t x, y;
  assert_ok(glia_tensor_create(GLIA_TYPE_BFLOAT16, SHAPE(256, 256), &x));
  assert_ok(OP("mm", &y, 1, T(x), T(x)));
  assert_ok(glia_tensor_free(y));
}

static void bad_tensors_are_refused(void **state) {
  (void)state;
  const glia_type_t f32 = GLIA_TYPE_FLOAT32;
  glia_tensor_t x = two_by_three(), made = x;
  assert_invalid(glia_tensor_create(0, SHAPE(1), &made), "not a glia_type_t");
  assert_int_equal(made.id, 0);
  assert_invalid(glia_tensor_create(f32, 9, (int64_t[9]){0}, &made), "0 to 8 dimensions");
  assert_invalid(glia_tensor_create(f32, -1, NULL, &made), "0 to 8 dimensions");
  assert_invalid(glia_tensor_create(f32, 1, NULL, &made), "NULL");
  assert_invalid(glia_tensor_create(f32, SHAPE(1), NULL), "NULL");
  assert_invalid(glia_tensor_create(f32, SHAPE(2, -1), &made), "negative");
  assert_invalid(glia_tensor_create(f32, SHAPE(INT64_MAX, 2), &made), "overflows");
  assert_refused(glia_tensor_create(f32, SHAPE(1 << 20, 1 << 20), &made), GLIA_OUT_OF_MEMORY,
                 "out of memory");
  assert_invalid(glia_tensor_view(x, NULL, &made), "NULL");
  assert_invalid(glia_tensor_view(x, &(glia_tensor_info_t){f32, 1, {6}, {1}, 1}, &made), "outside");
  assert_invalid(glia_tensor_view(x, &(glia_tensor_info_t){f32, 1, {1}, {1}, -1}, &made),
                 "outside");
  assert_invalid(glia_tensor_view(x, &(glia_tensor_info_t){f32, 1, {2}, {-1}, 1}, &made), "stride");
  assert_invalid(glia_tensor_view(x, &(glia_tensor_info_t){.type = GLIA_TYPE_BOOL}, &made), "bool");
  assert_invalid(glia_tensor_describe(x, NULL), "NULL");
  assert_invalid(glia_tensor_write(x, NULL, 24), "NULL");
  assert_invalid(glia_tensor_read(x, (float[5]){0}, 20), "24 bytes, not 20");

  assert_ok(glia_tensor_free(x));
  glia_tensor_t successor = two_by_three();
  assert_invalid(glia_tensor_free(x), "freed");
  assert_invalid(glia_tensor_read(x, (float[6]){0}, 24), "freed");
  assert_invalid(glia_tensor_free((glia_tensor_t){UINT64_MAX}), "not a tensor's");
  assert_ok(glia_tensor_free((glia_tensor_t){0}));
  assert_floats(successor, 1, 2, 3, 4, 5, 6);
}

static void bad_calls_are_refused(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three(), y = x, three[3];
  assert_invalid(OP(NULL, &y, 1, T(x)), "NULL");
  assert_int_equal(y.id, 0);
  assert_invalid(OP("sort\033", &y, 1, T(x)), "no operator 'sort?'");
  assert_invalid(OP("add", &y, 1, T(x), T(x)), "there is add.Scalar, add.Tensor");
  assert_invalid(glia_operator_call("relu", NULL, 1, &y, 1), "NULL");
  assert_invalid(OP("relu", NULL, 1, T(x)), "NULL");
  assert_invalid(OP("relu", &y, 1, T(x), T(x)), "at most 1 arguments");
  assert_invalid(OP("relu_", &y, 1, T(x)), "gives 0 results");
  assert_invalid(OP("mm", &y, 1, T(x)), "argument 1 (mat2): it is missing");
  assert_invalid(OP("mm", &y, 1, T(x), R(1)), "must be a tensor");
  assert_invalid(OP("mm", &y, 1, T(x), {.kind = 99}), "must be a tensor");
  assert_invalid(OP("cat", &y, 1, TENSORS(x, {0})), "zero");
  assert_invalid(OP("cat", &y, 1, {GLIA_ARG_TENSORS, .count = 1}), "NULL");
  assert_invalid(OP("cat", &y, 1, {GLIA_ARG_TENSORS, .tensors = &x, .count = SIZE_MAX}), "limit");
  assert_invalid(OP("gelu", &y, 1, T(x), {.kind = GLIA_ARG_STRING}), "NULL");
  assert_invalid(OP("_softmax", &y, 1, T(x), I(1), I(2)), "not 0 or 1");
  assert_invalid(OP("native_layer_norm_backward", three, 3, T(x), T(x), INTS(3), T(x), T(x), NONE,
                    NONE, INTS(1)),
                 "3 items");
  assert_refused(OP("mm", &y, 1, T(x), T(x)), GLIA_UNSUPPORTED,
                 "self=float32[2, 3], mat2=float32[2, 3]");
}

static void a_bad_index_is_reported_at_the_next_read(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three(), indices, rows;
  assert_ok(OP("arange", &indices, 1, I(3)));
  assert_ok(OP("embedding", &rows, 1, T(x), T(indices)));
  assert_refused(glia_tensor_read(rows, (float[9]){0}, 36), GLIA_BAD_INDEX, "embedding");
  assert_floats(x, 1, 2, 3, 4, 5, 6);
}

static void *look_up_badly(void *table) {
  glia_tensor_t indices = {0}, rows = {0};
  bool queued = OP("arange", &indices, 1, I(3)) == GLIA_OK &&
                OP("embedding", &rows, 1, T(*(glia_tensor_t *)table), T(indices)) == GLIA_OK;
  return glia_tensor_free(indices) || glia_tensor_free(rows) || !queued ? NULL : table;
}

static void *synchronize(void *out_status) {
  *(glia_status_t *)out_status = glia_synchronize();
  return NULL;
}

static void run_in_a_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
  assert_int_equal(pthread_join(thread, NULL), 0);
}

static void an_error_goes_to_its_own_thread_unless_that_has_ended(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three();
  glia_status_t elsewhere;
  assert_non_null(look_up_badly(&x));
  run_in_a_thread(synchronize, &elsewhere);
  assert_int_equal(elsewhere, GLIA_OK);
  assert_refused(glia_synchronize(), GLIA_BAD_INDEX, "embedding");

  run_in_a_thread(look_up_badly, &x);
  run_in_a_thread(synchronize, &elsewhere);
  assert_int_equal(elsewhere, GLIA_BAD_INDEX);
  assert_ok(glia_synchronize());
}

static void batch_norm_saves_no_statistics_outside_training(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three(), running, results[3];
  assert_ok(OP("sum.dim_IntList", &running, 1, T(x), INTS(0)));
  for (int64_t training = 0; training <= 1; training++) {
    assert_ok(OP("_native_batch_norm_legit", results, 3, T(x), NONE, NONE, T(running), T(running),
                 I(training), R(0), R(1e-5)));
    for (int r = 1; r < 3; r++) {
      glia_tensor_info_t info;
      assert_ok(glia_tensor_describe(results[r], &info));
      assert_int_equal(info.shape[0], 3 * training);
    }
  }
}

// ---- Every operator, on arguments that fit its schema and little else ----

enum { POOL = 6, ITEMS = 4, PARAMETERS = 20 };

static int64_t any_integer(test_rng_t *rng) {
  static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MAX, -100, (int64_t)1 << 40};
  int64_t dice = test_integer(rng, 0, 39);
  return dice < GLIA_COUNT(extremes) ? extremes[dice] : dice < 20 ? 1 : test_integer(rng, -2, 4);
}

static glia_arg_t any_argument(test_rng_t *rng, const glia_parameter_t *parameter,
                               const glia_tensor_t *pool, int64_t *integers) {
  static const double reals[] = {0, 1, 0.5, 0.5, -1, 2, 1e300, NAN, INFINITY};
  static const char *const strings[] = {"none", "tanh", "floor", ""};
  if (parameter->optional && test_integer(rng, 0, 1)) return (glia_arg_t)NONE;
  size_t count = (size_t)(test_integer(rng, 0, 1) ? 2 : test_integer(rng, 0, ITEMS));
  bool of_bools = parameter->kind == GLIA_PARAMETER_BOOLS;
  for (int i = 0; i < ITEMS; i++)
    integers[i] = of_bools ? test_integer(rng, 0, 1) : any_integer(rng);
  switch (parameter->kind) {
    case GLIA_PARAMETER_TENSOR: return (glia_arg_t)T(pool[test_integer(rng, 0, POOL - 1)]);
    case GLIA_PARAMETER_TENSORS:
    case GLIA_PARAMETER_INDICES:
      return (glia_arg_t){GLIA_ARG_TENSORS,
                          .tensors = pool + test_integer(rng, 0, POOL - (int)count),
                          .count = count};
    case GLIA_PARAMETER_NUMBER:
    case GLIA_PARAMETER_REAL:
      if (count != 2) return (glia_arg_t)I(integers[0]);
      return (glia_arg_t)R(reals[test_integer(rng, 0, GLIA_COUNT(reals) - 1)]);
    case GLIA_PARAMETER_INT: return (glia_arg_t)I(integers[0]);
    case GLIA_PARAMETER_BOOL: return (glia_arg_t)I(test_integer(rng, 0, 1));
    case GLIA_PARAMETER_INTS:
    case GLIA_PARAMETER_BOOLS:
      return (glia_arg_t){GLIA_ARG_INTS, .integers = integers,
                          .count = of_bools ? parameter->count : count};
    case GLIA_PARAMETER_TYPE: return (glia_arg_t){GLIA_ARG_TYPE, .type = test_integer(rng, 1, 10)};
    case GLIA_PARAMETER_STRING:
      return (glia_arg_t){GLIA_ARG_STRING, .string = strings[test_integer(rng, 0, 3)]};
    default: return (glia_arg_t)NONE;
  }
}

// Most are alike, so that many calls get past their first checks.
static void fill_pool(test_rng_t *rng, glia_tensor_t *pool) {
  int64_t shape[GLIA_MAX_RANK], side = test_integer(rng, 1, 3), rank = test_integer(rng, 0, 4);
  for (int i = 0; i < POOL; i++) {
    for (int d = 0; d < GLIA_MAX_RANK; d++)
      shape[d] = test_integer(rng, 0, 15) ? side : test_integer(rng, 0, 4);
    int64_t dice = test_integer(rng, 0, 9);
    glia_type_t type = dice > 2 ? GLIA_TYPE_FLOAT32
                       : dice   ? GLIA_TYPE_INT64
                                : test_integer(rng, 1, 10);
    dice = test_integer(rng, 0, 9);
    assert_ok(glia_tensor_create(type,
                                 dice > 3 ? rank
                                 : dice   ? 1
                                          : test_integer(rng, 0, 8),
                                 shape, &pool[i]));
  }
}

static bool call_at_random(test_rng_t *rng, const glia_schema_t *schema) {
  glia_tensor_t pool[POOL], results[GLIA_MAX_RESULTS];
  glia_arg_t args[PARAMETERS];
  int64_t integers[PARAMETERS][ITEMS];
  fill_pool(rng, pool);
  for (int i = 0; i < schema->parameter_count; i++) {
    args[i] = any_argument(rng, &schema->parameters[i], pool, integers[i]);
  }
  glia_status_t status = glia_operator_call(schema->name, args, schema->parameter_count, results,
                                            schema->result_count);
  // GLIA_INVALID would be the verifier's verdict on a lowering.
  if (status == GLIA_INVALID) fail_msg("%s", glia_last_error());
  bool is_small = true;
  for (int r = 0; r < schema->result_count; r++) {
    glia_tensor_info_t info = {0};
    if (results[r].id) assert_ok(glia_tensor_describe(results[r], &info));
    for (int d = 0; d < info.rank; d++) is_small &= info.shape[d] < 1000;
  }
  if (status == GLIA_OK && is_small) assert_int_not_equal(glia_synchronize(), GLIA_INVALID);
  for (int r = 0; r < schema->result_count; r++) assert_ok(glia_tensor_free(results[r]));
  for (int i = 0; i < POOL; i++) assert_ok(glia_tensor_free(pool[i]));
  return status == GLIA_OK;
}

static void no_arguments_crash_an_operator(void **state) {
  (void)state;
  const char *setting = getenv("GLIA_TEST_ROUNDS");
  int rounds = setting ? (int)strtol(setting, NULL, 10) : 20, accepted = 0;
  test_rng_t rng = {1};
  for (size_t i = 0; glia_operator_name(i); i++) {
    assert_true(glia_operator_find(glia_operator_name(i)) >= 0);
    assert_true(i == 0 || strcmp(glia_operator_name(i - 1), glia_operator_name(i)) < 0);
    assert_true(glia_schemas[i].parameter_count <= PARAMETERS);
    for (int round = 0; round < rounds; round++) accepted += call_at_random(&rng, &glia_schemas[i]);
  }
  (void)glia_synchronize();
  assert_true(accepted > rounds * (int)glia_schema_count / 4);
}

// ---- Compiled graphs ----

typedef struct builder {
  glia_tensor_t total, escaped;
  enum { WELL, FAILING, FORGETTING, RETURNING_TOTAL, RETURNING_INPUT, READING, NESTING } way;
} builder_t;

// total += x; y *= 2; return (x + y).T
static glia_status_t build(void *context, const glia_tensor_t *inputs, glia_tensor_t *outputs) {
  builder_t *builder = context;
  GLIA_TRY(OP("add_.Tensor", NULL, 0, T(builder->total), T(inputs[0])));
  GLIA_TRY(OP("mul_.Scalar", NULL, 0, T(inputs[1]), I(2)));
  GLIA_TRY(OP("add.Tensor", &builder->escaped, 1, T(inputs[0]), T(inputs[1])));
  switch (builder->way) {
    case WELL: return test_transpose(builder->escaped, outputs);
    case FAILING: return GLIA_SYSTEM;
    case RETURNING_TOTAL: return test_transpose(builder->total, outputs);
    case RETURNING_INPUT: return test_transpose(inputs[0], outputs);
    case READING: return glia_tensor_read(builder->total, (float[6]){0}, 24);
    case NESTING: return glia_compiled_create(build, context, inputs, 2, 1, &(glia_compiled_t){0});
    default: return GLIA_OK;
  }
}

static void a_graph_updates_its_inputs_and_its_own_tensors(void **state) {
  (void)state;
  builder_t builder = {.total = two_by_three()};
  glia_tensor_t inputs[] = {two_by_three(), two_by_three()}, output, wide;
  glia_compiled_t graph;
  assert_ok(glia_compiled_create(build, &builder, inputs, 2, 1, &graph));
  assert_invalid(glia_tensor_free(builder.escaped), "freed");
  assert_floats(builder.total, 1, 2, 3, 4, 5, 6);
  assert_ok(glia_compiled_run(graph, inputs, 2, &output, 1));
  assert_floats(output, 3, 12, 6, 15, 9, 18);

  assert_ok(OP("cat", &wide, 1, TENSORS(inputs[0], inputs[1])));
  glia_tensor_info_t second_half = {GLIA_TYPE_FLOAT32, 2, {2, 3}, {3, 1}, 6};
  assert_ok(glia_tensor_view(wide, &second_half, &inputs[0]));
  assert_ok(glia_compiled_run(graph, inputs, 2, &output, 1));
  assert_ok(glia_compiled_free(graph));
  assert_floats(output, 6, 24, 12, 30, 18, 36);
  assert_floats(builder.total, 4, 8, 12, 16, 20, 24);
  assert_invalid(glia_compiled_run(graph, inputs, 2, &output, 1), "freed");
  assert_invalid(glia_compiled_free(graph), "freed");
}

static void bad_graphs_and_bad_runs_are_refused(void **state) {
  (void)state;
  builder_t builder = {.total = two_by_three()};
  glia_tensor_t x = two_by_three(), inputs[] = {x, two_by_three()}, output, other;
  glia_compiled_t graph;
  const char *const causes[] = {
      [FAILING] = "builds the graph failed", [FORGETTING] = "output 0",
      [READING] = "while a graph",           [RETURNING_TOTAL] = "outside the graph",
      [RETURNING_INPUT] = "share",           [NESTING] = "already"};
  for (builder.way = FAILING; builder.way <= NESTING; builder.way++) {
    assert_refused(glia_compiled_create(build, &builder, inputs, 2, 1, &graph),
                   builder.way == FAILING ? GLIA_SYSTEM : GLIA_INVALID, causes[builder.way]);
    assert_int_equal(graph.id, 0);
  }
  builder.way = WELL;
  assert_invalid(glia_compiled_create(NULL, NULL, inputs, 2, 1, &graph), "NULL");
  assert_invalid(glia_compiled_create(build, &builder, NULL, 2, 1, &graph), "NULL");
  assert_invalid(glia_compiled_create(build, &builder, inputs, 2, SIZE_MAX, &graph), "at most");
  assert_invalid(glia_compiled_create(build, &builder, (glia_tensor_t[]){x, {0}}, 2, 1, &graph),
                 "example 1");
  assert_ok(glia_compiled_create(build, &builder, inputs, 2, 1, &graph));

  assert_invalid(glia_compiled_run(graph, inputs, 1, &output, 1), "2 inputs");
  assert_invalid(glia_compiled_run(graph, NULL, 2, &output, 1), "NULL");
  assert_invalid(glia_compiled_run(graph, inputs, 2, NULL, 1), "NULL");
  assert_invalid(glia_compiled_run(graph, (glia_tensor_t[]){x, x}, 2, &output, 1), "overlaps");
  assert_invalid(glia_compiled_run(graph, (glia_tensor_t[]){x, builder.total}, 2, &output, 1),
                 "part of the graph");
  assert_ok(test_transpose(x, &other));
  assert_invalid(glia_compiled_run(graph, (glia_tensor_t[]){other, x}, 2, &output, 1),
                 "input 0 is float32[3, 2]");
  assert_ok(
      glia_tensor_view(x, &(glia_tensor_info_t){GLIA_TYPE_FLOAT32, 2, {2, 3}, {1, 2}, 0}, &other));
  assert_invalid(glia_compiled_run(graph, (glia_tensor_t[]){other, x}, 2, &output, 1), "strides");
  assert_floats(builder.total, 1, 2, 3, 4, 5, 6);
}

// ---- Threads ----

typedef struct trainer {
  pthread_t thread;
  bool compiled;
  float losses[3];
} trainer_t;

static void *train(void *context) {
  trainer_t *trainer = context;
  for (int i = 0; i < GLIA_COUNT(trainer->losses); i++) {
    if (test_train(4096, trainer->compiled, &trainer->losses[i]) != GLIA_OK) break;
  }
  return NULL;
}

static void threads_train_and_compile_at_once(void **state) {
  (void)state;
  float alone;
  assert_ok(test_train(4096, false, &alone));
  trainer_t trainers[4] = {{.compiled = true}, {.compiled = true}};
  for (int t = 0; t < 4; t++) {
    assert_int_equal(pthread_create(&trainers[t].thread, NULL, train, &trainers[t]), 0);
  }
  for (int t = 0; t < 4; t++) pthread_join(trainers[t].thread, NULL);
  // Where the queue is cut decides what is fused, and so the order of sums.
  for (int i = 0; i < 12; i++) assert_true(fabsf(trainers[i / 3].losses[i % 3] - alone) < 1e-4F);
}

static void *use_stand_in(void *input) {
  glia_tensor_t result;
  return OP("relu", &result, 1, T(*(glia_tensor_t *)input)) == GLIA_INVALID ? input : NULL;
}

static glia_status_t build_in_two_threads(void *refused, const glia_tensor_t *inputs,
                                          glia_tensor_t *outputs) {
  (void)outputs;
  pthread_t thread;
  if (pthread_create(&thread, NULL, use_stand_in, (void *)inputs) != 0) return GLIA_SYSTEM;
  return pthread_join(thread, (void **)refused) == 0 ? GLIA_OK : GLIA_SYSTEM;
}

static void a_stand_in_serves_only_its_thread(void **state) {
  (void)state;
  glia_tensor_t x = two_by_three();
  glia_compiled_t graph;
  void *refused = NULL;
  assert_ok(glia_compiled_create(build_in_two_threads, (void *)&refused, &x, 1, 0, &graph));
  assert_non_null(refused);
  assert_ok(glia_compiled_run(graph, &x, 1, NULL, 0));
}

int main(void) {
  setenv("GLIA_VERIFY", "1", 1);
  setenv("GLIA_THREADS", "2", 1);
  setenv("GLIA_DELEGATE_BF16_MATMUL", "1", 1);
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(views_share_their_storage_and_outlive_their_base),
      cmocka_unit_test(tensors_of_every_type_start_as_zeros),
      cmocka_unit_test(operators_take_lists_strings_and_defaults),
      cmocka_unit_test(a_seed_repeats_the_random_numbers),
      cmocka_unit_test(a_large_bfloat16_product_is_never_left_to_pytorch),
      cmocka_unit_test(bad_tensors_are_refused),
      cmocka_unit_test(bad_calls_are_refused),
      cmocka_unit_test(a_bad_index_is_reported_at_the_next_read),
      cmocka_unit_test(an_error_goes_to_its_own_thread_unless_that_has_ended),
      cmocka_unit_test(batch_norm_saves_no_statistics_outside_training),
      cmocka_unit_test(a_graph_updates_its_inputs_and_its_own_tensors),
      cmocka_unit_test(bad_graphs_and_bad_runs_are_refused),
      cmocka_unit_test(threads_train_and_compile_at_once),
      cmocka_unit_test(a_stand_in_serves_only_its_thread),
      cmocka_unit_test(no_arguments_crash_an_operator),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
