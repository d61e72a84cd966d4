// Each pass of the compiler fires on a program that is made for it, and keeps that program's
// values.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/private.h"
#include "support/arrays.h"
#include "support/public.h"

enum { ROWS = 40, WIDTH = 32, MOST_TENSORS = 64, MOST_OUTPUTS = 4 };

#define TYPE(name) {GLIA_ARG_TYPE, .type = GLIA_TYPE_##name}

// ---- Writing programs ----

typedef struct program {
  glia_tensor_t x, y, x16;              // [ROWS, WIDTH]; the last in bfloat16
  glia_tensor_t w, w16;                 // [WIDTH, WIDTH]
  glia_tensor_t labels;                 // [ROWS], below WIDTH
  glia_tensor_t one;                    // without dimensions
  glia_tensor_t outputs[MOST_OUTPUTS];  // float32
} program_t;

// All that has been made. What is no input or output is freed before the queue runs.
static glia_tensor_t made[MOST_TENSORS];
static int made_count;

static glia_tensor_t *reserve(int count) {
  made_count += count;
  assert_true(made_count <= MOST_TENSORS);
  return &made[made_count - count];
}

static const glia_tensor_t *call(const char *name, int results, const glia_arg_t *args,
                                 size_t count) {
  glia_tensor_t *first = reserve(results);
  assert_ok(glia_operator_call(name, args, count, first, (size_t)results));
  return first;
}

#define RESULTS(count, name, ...) \
  call(name, count, (glia_arg_t[]){__VA_ARGS__}, LENGTH(glia_arg_t, __VA_ARGS__))
#define RESULT(name, ...) (*RESULTS(1, name, __VA_ARGS__))

static glia_tensor_t plus(glia_tensor_t a, glia_tensor_t b) {
  return RESULT("add.Tensor", T(a), T(b));
}
static glia_tensor_t times(glia_tensor_t a, glia_tensor_t b) {
  return RESULT("mul.Tensor", T(a), T(b));
}
static glia_tensor_t shifted(glia_tensor_t a, double by) {
  return RESULT("add.Scalar", T(a), R(by));
}
static glia_tensor_t scaled(glia_tensor_t a, double by) {
  return RESULT("mul.Scalar", T(a), R(by));
}
static glia_tensor_t product(glia_tensor_t a, glia_tensor_t b) {
  return RESULT("mm", T(a), T(b));
}
static glia_tensor_t softmax(glia_tensor_t a) {
  return RESULT("_softmax", T(a), I(1), I(0));
}

static glia_tensor_t half_of(glia_tensor_t matrix, int64_t half) {
  glia_tensor_info_t info;
  assert_ok(glia_tensor_describe(matrix, &info));
  info.shape[1] /= 2;
  info.offset += half * info.shape[1];
  glia_tensor_t *view = reserve(1);
  assert_ok(glia_tensor_view(matrix, &info, view));
  return *view;
}

static glia_tensor_t transposed(glia_tensor_t matrix) {
  glia_tensor_info_t info, turned;
  assert_ok(glia_tensor_describe(matrix, &info));
  turned = info;
  for (int d = 0; d < 2; d++) {
    turned.shape[d] = info.shape[!d];
    turned.strides[d] = info.strides[!d];
  }
  glia_tensor_t *view = reserve(1);
  assert_ok(glia_tensor_view(matrix, &turned, view));
  return *view;
}

// ---- The programs ----

static void unused_product(program_t *p) {
  softmax(product(p->x, p->w));
  p->outputs[0] = shifted(p->x, 1);
}

static void dense_square(program_t *p) {
  p->outputs[0] = times(p->x, p->x);
}

static void repeated_product(program_t *p) {
  p->outputs[0] = softmax(product(p->x, p->w));
  p->outputs[1] = RESULT("cumsum", T(product(p->x, p->w)), I(1));
}

static void cross_entropy(program_t *p) {
  glia_tensor_t scores = RESULT("_log_softmax", T(p->x), I(1), I(0));
  const glia_tensor_t *loss =
      RESULTS(2, "nll_loss_forward", T(scores), T(p->labels), NONE, I(1), I(3));
  glia_tensor_t grad =
      RESULT("nll_loss_backward", T(p->one), T(scores), T(p->labels), NONE, I(1), I(3), T(loss[1]));
  p->outputs[0] = loss[0];
  p->outputs[1] = RESULT("_log_softmax_backward_data", T(grad), T(scores), I(1), TYPE(FLOAT32));
}

// Every other label is 3, which is ignored.
static void head_and_loss(program_t *p) {
  glia_tensor_t odd = RESULT("remainder.Scalar", T(p->labels), I(2));
  glia_tensor_t labels = RESULT("add.Scalar", T(odd), I(2));
  glia_tensor_t scores = RESULT("_log_softmax", T(product(p->x, p->w)), I(1), I(0));
  const glia_tensor_t *loss =
      RESULTS(2, "nll_loss_forward", T(scores), T(labels), NONE, I(1), I(3));
  glia_tensor_t grad =
      RESULT("nll_loss_backward", T(p->one), T(scores), T(labels), NONE, I(1), I(3), T(loss[1]));
  grad = RESULT("_log_softmax_backward_data", T(grad), T(scores), I(1), TYPE(FLOAT32));
  p->outputs[0] = loss[0];
  p->outputs[1] = product(grad, transposed(p->w));
  p->outputs[2] = product(transposed(grad), p->x);
  p->outputs[3] = RESULT("sum.dim_IntList", T(grad), INTS(0));
}

static void tied_embedding_gradient(program_t *p) {
  glia_tensor_t other = product(p->x, p->w);
  glia_tensor_t words = RESULT("remainder.Scalar", T(RESULT("arange", I(3))), I(2));
  glia_tensor_t grad = RESULT("embedding", T(p->y), T(words));
  glia_tensor_t rows = RESULT("embedding_dense_backward", T(grad), T(words), I(ROWS), I(-1), I(0));
  p->outputs[0] = plus(other, rows);
}

static void adapter(program_t *p) {
  p->outputs[0] = plus(product(p->x16, p->w16), p->y);
}

static void converted_logits(program_t *p) {
  glia_tensor_t narrow =
      RESULT("_to_copy", T(softmax(RESULT("_to_copy", T(p->x16), TYPE(FLOAT32)))), TYPE(BFLOAT16));
  p->outputs[0] = RESULT("cumsum", T(narrow), I(1), TYPE(FLOAT32));
}

static void chain_and_sum(program_t *p) {
  glia_tensor_t hidden = scaled(RESULT("relu", T(plus(p->x, p->y))), 2);
  p->outputs[0] = RESULT("sum.dim_IntList", T(times(hidden, hidden)), INTS(1));
}

static void rotary_embedding(program_t *p) {
  glia_tensor_t negated = RESULT("neg", T(half_of(p->x, 1)));
  glia_tensor_t rotated = RESULT("cat", TENSORS(negated, half_of(p->x, 0)), I(1));
  p->outputs[0] = plus(times(rotated, p->y), p->x);
}

// GPT-2's spelling between two products, and the backward pass that autograd derives from it.
static void gelu_and_gradient(program_t *p) {
  const double c = sqrt(2 / M_PI), k = 0.044715;
  glia_tensor_t x = product(p->x, p->w), half = scaled(x, 0.5);
  glia_tensor_t cube = RESULT("pow.Tensor_Scalar", T(x), R(3));
  glia_tensor_t t = RESULT("tanh", T(scaled(plus(x, scaled(cube, k)), c))), gate = shifted(t, 1);
  p->outputs[0] = product(times(half, gate), p->w);

  glia_tensor_t grad = product(p->outputs[0], p->w), grad_half = times(grad, gate);
  glia_tensor_t inner = scaled(RESULT("tanh_backward", T(times(grad, half)), T(t)), c);
  glia_tensor_t slope = scaled(RESULT("pow.Tensor_Scalar", T(x), R(2)), 3);
  glia_tensor_t sum = plus(inner, times(scaled(inner, k), slope));
  p->outputs[1] = plus(sum, scaled(grad_half, 0.5));
}

// As torch.optim.AdamW makes it, after the scaling of gradient clipping.
static void clipped_adamw(program_t *p) {
  glia_tensor_t weight = p->outputs[0] = p->x, mean = p->outputs[1] = p->y;
  glia_tensor_t squares = p->outputs[2] = softmax(p->y), grad = product(p->x, p->w);
  RESULTS(0, "mul_.Tensor", T(grad), T(p->one));
  RESULTS(0, "mul_.Scalar", T(weight), R(0.999));
  RESULTS(0, "lerp_.Scalar", T(mean), T(grad), R(0.1));
  RESULTS(0, "mul_.Scalar", T(squares), R(0.99));
  RESULTS(0, "addcmul_", T(squares), T(grad), T(grad), R(0.01));
  glia_tensor_t root = RESULT("div.Scalar", T(RESULT("sqrt", T(squares))), R(0.3));
  RESULTS(0, "add_.Scalar", T(root), R(1e-8));
  RESULTS(0, "addcdiv_", T(weight), T(mean), T(root), R(-0.1));
}

static void activated_product(program_t *p) {
  p->outputs[0] = plus(RESULT("tanh", T(product(p->x, p->w))), p->y);
}

static void map_between_kernels(program_t *p) {
  p->outputs[0] = softmax(plus(softmax(p->x), p->y));
}

static void many_temporaries(program_t *p) {
  p->outputs[0] = p->x;
  for (int i = 0; i < 6; i++) p->outputs[0] = softmax(p->outputs[0]);
}

typedef struct pass_case {
  const char *pass;
  void (*write)(program_t *p);
  // A text that the pass changes the count of in the program's listing, and by how much.
  const char *text;
  int change;
  const char *rival;  // a pass that would do the same work, and is switched off; or NULL
} pass_case_t;

static const pass_case_t cases[] = {
    {"dead", unused_product, "matmul", -1, NULL},
    {"simplify", dense_square, "1280", 2, NULL},
    {"share", repeated_product, "matmul", -1, NULL},
    {"loss", cross_entropy, "cross_entropy", 2, NULL},
    {"scatter", tied_embedding_gradient, "5.00 KiB at", -2, NULL},
    {"widen", adapter, "bfloat16", -1, NULL},
    {"casts", converted_logits, " map", -1, NULL},
    {"head", head_and_loss, "matmul", -3, NULL},
    {"fuse", chain_and_sum, " map", -4, "recompute"},
    {"split", rotary_embedding, " map", -1, NULL},
    {"recompute", gelu_and_gradient, "gelu_tanh_grad(", 1, NULL},
    {"gelu", gelu_and_gradient, "gelu_tanh", 2, NULL},
    {"adamw", clipped_adamw, "adamw", 1, NULL},
    {"epilogue", activated_product, " map", -1, NULL},
    {"overwrite", map_between_kernels, "5.00 KiB at", -1, NULL},
    {"plan", many_temporaries, "at 0", 2, NULL},
};

// ---- Running them ----

typedef struct outcome {
  int occurrences;  // of the case's text
  float values[MOST_OUTPUTS][ROWS * WIDTH];
} outcome_t;

// Quarters from -1/2 to 1/2, so that a product of two such matrices is exact even in bfloat16.
static glia_tensor_t make_matrix(test_rng_t *rng, int64_t rows) {
  float values[ROWS * WIDTH];
  for (int i = 0; i < rows * WIDTH; i++) values[i] = (float)test_integer(rng, -2, 2) / 4;
  glia_tensor_t *matrix = reserve(1);
  assert_ok(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(rows, WIDTH), matrix));
  assert_ok(glia_tensor_write(*matrix, values, (size_t)rows * WIDTH * sizeof *values));
  return *matrix;
}

static program_t make_inputs(void) {
  test_rng_t rng = {1};
  program_t p = {.x = make_matrix(&rng, ROWS)};
  p.y = make_matrix(&rng, ROWS);
  p.w = make_matrix(&rng, WIDTH);
  p.x16 = RESULT("_to_copy", T(p.x), TYPE(BFLOAT16));
  p.w16 = RESULT("_to_copy", T(p.w), TYPE(BFLOAT16));
  p.labels = RESULT("remainder.Scalar", T(RESULT("arange", I(ROWS))), I(WIDTH));
  p.one = RESULT("max", T(scaled(p.x, 2)));
  assert_ok(glia_synchronize());
  return p;
}

static void free_all_but_outputs(const program_t *p, int first) {
  for (int i = first; i < made_count; i++) {
    bool is_output = false;
    for (int k = 0; p && k < MOST_OUTPUTS; k++) is_output |= p->outputs[k].id == made[i].id;
    if (is_output) continue;
    assert_ok(glia_tensor_free(made[i]));
    made[i].id = 0;
  }
}

static int count_in_listing(const char *text) {
  char *listing;
  assert_ok(glia_explain_latest(&listing));
  int count = 0;
  for (const char *at = listing; (at = strstr(at, text)); at++) count++;
  glia_text_free(listing);
  return count;
}

static void run(const pass_case_t *c, const char *disabled, outcome_t *outcome) {
  setenv("GLIA_DISABLE_PASSES", disabled, 1);
  assert_ok(glia_runtime_restart());
  made_count = 0;
  program_t p = make_inputs();
  int input_count = made_count;
  c->write(&p);
  free_all_but_outputs(&p, input_count);
  assert_ok(glia_synchronize());
  *outcome = (outcome_t){.occurrences = count_in_listing(c->text)};
  for (int k = 0; k < MOST_OUTPUTS && p.outputs[k].id; k++) {
    glia_tensor_info_t info;
    assert_ok(glia_tensor_describe(p.outputs[k], &info));
    size_t bytes = sizeof(float);
    for (int d = 0; d < info.rank; d++) bytes *= (size_t)info.shape[d];
    assert_ok(glia_tensor_read(p.outputs[k], outcome->values[k], bytes));
  }
  free_all_but_outputs(NULL, 0);
}

static void assert_same_values(const outcome_t *got, const outcome_t *want) {
  for (int k = 0; k < MOST_OUTPUTS; k++) {
    for (int i = 0; i < ROWS * WIDTH; i++) {
      double wanted = want->values[k][i];
      assert_true(isfinite(wanted));
      assert_close(got->values[k][i], wanted, 1e-5 * (1 + fabs(wanted)));
    }
  }
}

static void pass_fires_and_keeps_the_values(void **state) {
  const pass_case_t *c = *state;
  static outcome_t with, without, plain;
  const char *rival = c->rival ? c->rival : "";
  char both[64];
  (void)snprintf(both, sizeof both, "%s,%s", c->pass, rival);
  run(c, rival, &with);
  run(c, both, &without);
  run(c, "all", &plain);
  assert_int_equal(with.occurrences - without.occurrences, c->change);
  assert_same_values(&with, &plain);
  assert_same_values(&without, &plain);
}

// The error for a wrong name lists the right ones.
static void every_pass_has_a_case(void **state) {
  (void)state;
  char names[256] = ": all";
  for (int i = 0; i < GLIA_COUNT(cases); i++) {
    (void)snprintf(names + strlen(names), sizeof names - strlen(names), ", %s", cases[i].pass);
  }
  setenv("GLIA_DISABLE_PASSES", "unknown", 1);
  assert_int_equal(glia_runtime_restart(), GLIA_INVALID);
  assert_string_equal(strrchr(glia_last_error(), ':'), names);
}

int main(void) {
  setenv("GLIA_VERIFY", "1", 1);
  struct CMUnitTest tests[GLIA_COUNT(cases) + 1];
  for (int i = 0; i < GLIA_COUNT(cases); i++) {
    tests[i] = (struct CMUnitTest){.name = cases[i].pass,
                                   .test_func = pass_fires_and_keeps_the_values,
                                   .initial_state = (void *)&cases[i]};
  }
  tests[GLIA_COUNT(cases)] = (struct CMUnitTest)cmocka_unit_test(every_pass_has_a_case);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
