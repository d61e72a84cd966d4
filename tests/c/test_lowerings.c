// Calls every row of the operator table, so that each lowering runs under the sanitizers and the
// verifier. Python's tests compare the values with PyTorch's; here they must not depend on the
// passes, on strides, or on whether the result is new or an out= argument.
//
// Arguments follow from the schema, with tensors of shape [3, 4]. A row that declines those fails
// until `cases` gives it others. support/written_values.h has the notation.
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/schemas.h"
#include "support/written_values.h"

typedef struct test_case {
  const char *rows;  // patterns, which spaces separate
  const char *arguments;
} test_case_t;

#define IMAGES "x(n,4,6,5)"
#define SMALL_IMAGES "x(n,4,3,2)"
#define WIDE_IMAGES "x(1,64,24,22)"  // enough for Winograd's method
#define HEADS "x(n,2,5,8)"

// All that match apply, and the last to name a parameter wins. A case serves in-place and out= rows
// too: its patterns are for the name without the overload or a last underscore, or the whole name.
static const test_case_t cases[] = {
    {"*", "mask=m(n,4) condition=m(n,4) input_dtype=dtype out_dtype=float32"},
    {"mm", "mat2=x(4,5)"},
    {"addmm", "mat1=x(n,5) mat2=x(5,4)"},
    {"bmm", "self=x(n,2,4) mat2=x(n,4,5)"},
    {"baddbmm", "self=x(n,2,5) batch1=x(n,2,4) batch2=x(n,4,5)"},
    {"mv", "vec=x(4)"},
    {"addmv", "self=x(n) vec=x(4)"},
    {"dot", "self=x(n) tensor=x(n)"},
    {"_grouped_mm", "self=x(6,8) mat2=x(n,8,16) offs=j2(n) out_dtype=none"},
    {"histc", "bins=4 min=0 max=5"},
    {"repeat_interleave", "repeats=j4(1) output_size=4"},
    {"fill_.Tensor masked_fill*.Tensor", "value=x()"},
    {"arange eye", "start=1 end=9 step=3 n=3 m=4 dtype=dtype"},
    {"clamp", "min=1 max=2"},
    {"clamp*.Tensor", "min=x(4) max=x(n,1)"},
    {"div", "rounding_mode='floor'"},
    {"gelu*", "approximate='tanh'"},
    {"pow sqrt rsqrt log log2 log1p", "self=p(n,4)"},
    {"remainder.Scalar_Tensor", "other=p(n,4)"},
    {"pow.Scalar", "self=2"},
    {"constant_pad_nd", "pad=[1,2,0,1]"},
    {"roll", "dims=[1]"},
    {"amax sum mean var* std* linalg_vector_norm", "dim=[1]"},
    {"argmax", "dim=1"},
    {"hardtanh*", "min_val=-1"},
    {"uniform", "to=2.0"},
    {"random", "from=1 to=5"},
    {"native_dropout", "train=true"},
    {"multinomial", "self=p(n,4) num_samples=2"},

    {"nll_loss*", "target=i4(n) weight=p(4) ignore_index=2 grad_output=x() total_weight=p()"},
    {"nll_loss2d*", "self=x(n,4,3,2) target=i4(n,3,2)"},
    {"mse_loss_backward", "grad_output=x()"},
    {"embedding", "weight=x(3,4) indices=i3(n,5)"},
    {"embedding_dense_backward", "indices=i2(n) num_weights=5"},
    {"index_select index_add index_copy", "index=i4(3) source=x(n,3)"},
    {"gather scatter scatter_add", "index=i4(n,2)"},
    {"index _index_put_impl", "indices=[none,i4(2)] values=x(2)"},

    {"*convolution*", "input=" IMAGES " weight=x(4,4,4,4) bias=x(4) grad_output=" SMALL_IMAGES},
    {"*convolution*", "stride=[1,1] padding=[0,0] dilation=[1,1] output_padding=[0,0]"},
    {"*pool2d* *upsample*", "self=" IMAGES " grad_output=" SMALL_IMAGES " output_size=[3,2]"},
    {"*pool2d*", "kernel_size=[2,2] stride=[2,2] padding=[0,0] dilation=[1,1]"},
    {"*pool2d*", "indices=i30(n,4,3,2) divisor_override=none"},
    {"*upsample*", "input_size=[3,4,6,5]"},

    {"*_norm*", "weight=x(4) bias=x(4) normalized_shape=[4] mean=s(n,1) rstd=s(n,1)"},
    {"*group_norm* *batch_norm*", "input=" IMAGES " grad_out=" IMAGES},
    {"*group_norm*", "N=3 C=4 HxW=30 group=2 mean=p(n,2) rstd=p(n,2)"},
    {"*batch_norm*", "running_mean=x(4) running_var=p(4) training=true train=true"},
    {"*batch_norm*", "save_mean=s(4) save_invstd=s(4) mean=s(4) invstd=s(4)"},
    {"batch_norm_gather_*", "mean=s(n,4) invstd=s(n,4) eps=0.01 counts=j2(n)"},
    {"batch_norm_backward_*", "sum_dy=s(4) sum_dy_xmu=s(4) count=j2(n)"},
    {"batch_norm_backward_*", "input_g=true weight_g=true bias_g=true"},

    {"_thnn_*", "has_bias=true"},
    {"*lstm*", "input_gates=x(n,16) hidden_gates=x(n,16) workspace=x(n,16)"},
    {"*lstm*", "input_bias=x(16) hidden_bias=x(16)"},
    {"*gru*", "input_gates=x(n,12) hidden_gates=x(n,12) workspace=x(n,20)"},
    {"*gru*", "input_bias=x(12) hidden_bias=x(12)"},

    {"*attention*", "query=" HEADS " key=" HEADS " value=" HEADS " attn_bias=x(5,5) dropout_p=0.0"},
    {"*attention*", "grad_out=" HEADS " out=" HEADS " logsumexp=s(n,2,5)"},
    {"*attention*", "grad_input_mask=[true,true,true,false]"},

    {"_fused_adam*", "exp_avg_sqs=[p(n,4),p(n,4)] max_exp_avg_sqs=[] state_steps=[s(),s()]"},
    {"*.tensor_lr", "lr=s()"},
    {"_amp_*", "found_inf=z(1) inv_scale=s(1)"},
    {"_amp_update_scale", "self=p(1) growth_tracker=j1(1)"},
};

// Further calls, each with some arguments changed, for the other paths through a lowering.
static const test_case_t variants[] = {
    {"*convolution*", "weight=x(4,4,1,1) stride=[2,3] bias=none"},
    {"*convolution*", "weight=x(4,4,1,1) input=x(1,4,12,12) grad_output=x(1,4,12,12)"},
    {"*convolution*", "weight=x(4,2,4,4) groups=2"},
    {"*convolution*", "weight=x(4,1,4,4) groups=4"},
    {"*convolution*", "transposed=true input=" SMALL_IMAGES " grad_output=" IMAGES},
    {"*convolution*",
     "weight=x(4,4,2) input=x(n,4,5) grad_output=x(n,4,4) stride=[1] padding=[0] dilation=[1] "
     "output_padding=[0]"},
    {"*convolution*", "weight=x(64,64,3,3) bias=x(64) input=" WIDE_IMAGES
                      " grad_output=" WIDE_IMAGES " padding=[1,1]"},
    {"max_pool2d_with_indices avg_pool2d", "kernel_size=[5,5] padding=[2,1] ceil_mode=true"},
    {"*upsample*2d", "output_size=[7,9] align_corners=true"},
    {"*_norm", "weight=none bias=none"},
    {"*_norm_backward batch_norm_elemt batch_norm_backward_*", "weight=none bias=none"},
    {"native_batch_norm*", "training=false train=false"},
    {"native_batch_norm batch_norm_gather_*", "running_mean=none running_var=none"},
    {"_thnn_*", "input_bias=none hidden_bias=none has_bias=false grad_cy=none"},
    {"*lstm*_impl", "grad_hy=none"},
    {"*attention*",
     "attn_bias=none is_causal=true dropout_p=0.25 philox_seed=i2() philox_offset=i1()"},
    {"_fused_adam*",
     "amsgrad=true maximize=true max_exp_avg_sqs=[p(n,4),p(n,4)] grad_scale=s() found_inf=z()"},
    {"_fused_sgd", "nesterov=true dampening=0.0 maximize=true"},
    {"nll_loss*_forward mse_loss", "reduction=0 weight=none"},
    {"nll_loss* mse_loss*", "reduction=2"},
    {"nll_loss*", "weight=none"},
    {"embedding_dense_backward", "scale_grad_by_freq=true"},
    {"_index_put_impl", "indices=[m(n)] values=x()"},
    {"_index_put_impl", "indices=[none,m(4)] values=x(n,1) accumulate=true"},
    {"_index_put_impl", "accumulate=true"},
    {"sort topk", "self=x(n,700) k=70 descending=true"},
    {"sort topk", "dim=0"},
    {"div*_mode", "rounding_mode='trunc'"},
    {"gelu*", "approximate='none'"},
    {"roll", "dims=[]"},
};

#define PAIR "[p(n,4),p(5)]"

// These have no schema in C, so each case gives all the arguments. The first that matches applies.
static const test_case_t whole_cases[] = {
    {"glia::flash_attention", HEADS " " HEADS " " HEADS " x(5,5) i3() 0.25 true none"},
    {"glia::flash_attention_backward",
     HEADS " " HEADS " " HEADS " " HEADS " none i3() " HEADS " s(n,2,5) 0.25 false 0.5"},
    {"_assert_async.msg", "p() 'wrong'"},
    {"_assert_async", "p()"},
    {"glia::complex_mul", "x(n,4,2) x(4,2)"},
    {"glia::complex_copy", "x(n,4,2) x(4,2) true"},
    {"glia::tiled_attention", HEADS " " HEADS " " HEADS " i3(n,1,1,1) x(2,5,5) 0.5"},
    {"glia::tiled_attention_backward",
     HEADS " " HEADS " " HEADS " " HEADS " i3(n,2,1,1) x(2,5,5) " HEADS " s(n,2,5) s(n,2,5) 0.5"},
    {"_foreach_pow.ScalarAndTensor", "2 " PAIR},
    {"_foreach_norm", PAIR " 2 none"},
    {"_foreach_copy", PAIR " " PAIR " false"},
    {"_foreach_addc*.Scalar", PAIR " " PAIR " " PAIR " 2"},
    {"_foreach_addc*.ScalarList", PAIR " " PAIR " " PAIR " [2,3]"},
    {"_foreach_lerp*.List", PAIR " " PAIR " " PAIR},
    {"_foreach_lerp*.Scalar", PAIR " " PAIR " 0.25"},
    {"_foreach_lerp*.ScalarList", PAIR " " PAIR " [0.25,0.75]"},
    {"_foreach_add*.List _foreach_sub*.List", PAIR " " PAIR " 2"},
    {"_foreach_add*.Tensor", PAIR " p() 2"},
    {"*.List", PAIR " " PAIR},
    {"*.Tensor", PAIR " p()"},
    {"*.Scalar", PAIR " 2"},
    {"*.ScalarList", PAIR " [2,3]"},
    {"*", PAIR},
};

// The out= rows that are not named after their functional row.
static const char *const functional_rows[][2] = {
    {"add.out", "add.Tensor"},
    {"sub.out", "sub.Tensor"},
    {"mul.out", "mul.Tensor"},
    {"div.out", "div.Tensor"},
    {"div.out_mode", "div.Tensor_mode"},
    {"sum.IntList_out", "sum.dim_IntList"},
    {"prod.int_out", "prod.dim_int"},
    {"max.unary_out", "max"},
    {"min.unary_out", "min"},
    {"all.all_out", "all"},
    {"any.all_out", "any"},
};

static const char integer_rows[] = "bitwise_* __?shift__* histc";
static const char dense_rows[] = "roll";
static const char float32_rows[] = "_amp_update_scale";

// ---- A row's arguments ----

enum { NAME_BYTES = 80, MOST_ARGUMENTS = 20, MOST_VALUES = 1 << 18 };

typedef struct row {
  int op;
  const char *name;
  char functional[NAME_BYTES], plain[NAME_BYTES];
  const char *variant;          // arguments that come before those of its cases
  const glia_schema_t *schema;  // NULL for a row that the public API does not take
} row_t;

static bool is_among(const row_t *row, const char *patterns) {
  while (*patterns) {
    char pattern[NAME_BYTES];
    int length = (int)strcspn(patterns, " ");
    (void)snprintf(pattern, sizeof pattern, "%.*s", length, patterns);
    if (!fnmatch(pattern, row->plain, 0) || !fnmatch(pattern, row->functional, 0)) return true;
    patterns += length + (patterns[length] == ' ');
  }
  return false;
}

static void cut_ending(char *name, const char *ending) {
  size_t length = strlen(name), cut = strlen(ending);
  if (length > cut && strcmp(name + length - cut, ending) == 0) name[length - cut] = '\0';
}

static int find_row(const char *name) {
  int op = 0;
  while (strcmp(glia_lowered_operator(op)->name, name) != 0) op++;
  return op;
}

static row_t describe_row(int op) {
  row_t row = {.op = op, .variant = "", .name = glia_lowered_operator(op)->name};
  const char *name = row.name;
  for (int i = 0; i < GLIA_COUNT(functional_rows); i++) {
    if (strcmp(row.name, functional_rows[i][0]) == 0) name = functional_rows[i][1];
  }
  (void)snprintf(row.functional, NAME_BYTES, "%s", name);
  cut_ending(row.functional, ".out");
  cut_ending(row.functional, "_out");
  cut_ending(row.functional, ".grad_input");
  (void)snprintf(row.plain, NAME_BYTES, "%.*s", (int)strcspn(name, "."), name);
  cut_ending(row.plain, "_");
  for (size_t i = 0; i < glia_schema_count; i++) {
    if (strcmp(glia_schemas[i].name, row.functional) == 0) row.schema = &glia_schemas[i];
  }
  if (!row.schema && !is_among(&row, "_foreach_* _assert_async glia::*")) {
    fail_msg("%s has no schema: run tools/schemas.py, or add it to functional_rows", row.name);
  }
  return row;
}

// What follows "name=" among the arguments, or NULL.
static const char *find_in(const char *arguments, const char *name) {
  size_t length = strlen(name);
  for (const char *at = arguments; *at; at += strspn(at, " ")) {
    if (strncmp(at, name, length) == 0 && at[length] == '=') return at + length + 1;
    at += strcspn(at, " ");
  }
  return NULL;
}

static const char *find_written(const row_t *row, const char *name) {
  const char *written = find_in(row->variant, name);
  for (int i = GLIA_COUNT(cases) - 1; i >= 0 && !written; i--) {
    written = find_in(cases[i].arguments, name);
    if (written && !is_among(row, cases[i].rows)) written = NULL;
  }
  return written;
}

static const char *usual_text(const glia_parameter_t *parameter) {
  if (parameter->optional && parameter->has_default) return "none";
  switch (parameter->kind) {
    case GLIA_PARAMETER_TENSOR: return "x(n,4)";
    case GLIA_PARAMETER_TENSORS: return "[x(n,4),x(n,4)]";
    case GLIA_PARAMETER_NUMBER: return "2";
    case GLIA_PARAMETER_REAL: return "0.5";
    case GLIA_PARAMETER_INT: return "1";
    case GLIA_PARAMETER_INTS: return "[1]";
    case GLIA_PARAMETER_BOOL: return "false";
    case GLIA_PARAMETER_BOOLS: return parameter->count == 2 ? "[true,true]" : "[true,true,true]";
    default: return "none";
  }
}

typedef struct texts {
  int count;
  const char *of[MOST_ARGUMENTS];
} texts_t;

// ---- Calling it ----

#define STOCHASTIC "NEURON_RT_STOCHASTIC_ROUNDING_EN"

// All tensors of a call once it has run: the arguments, which it may have written, and the results.
typedef struct outcome {
  bool accepted;
  int64_t count;
  double values[MOST_VALUES];
} outcome_t;

static void collect(outcome_t *outcome, const glia_value_t *value, bool is_new) {
  if (value->kind == GLIA_VALUE_LIST) {
    for (int64_t i = 0; i < value->count; i++) collect(outcome, &value->items[i], is_new);
  } else if (value->kind == GLIA_VALUE_TENSOR) {
    assert_true(outcome->count + glia_view_count(value->tensor) <= MOST_VALUES);
    test_read_all(value->tensor, &outcome->values[outcome->count]);
    outcome->count += glia_view_count(value->tensor);
    if (is_new) glia_buffer_free(value->tensor->buffer);
  }
}

static bool queue_and_run(const row_t *row, glia_call_t *call) {
  glia_random_state_t random = {.seed = 1};
  call->random = &random;
  glia_status_t status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_queue_call(0, call);
  call->random = NULL;
  if (status == GLIA_UNSUPPORTED) return false;
  if (status == GLIA_OK) status = GLIA_PAUSED;
  while (status == GLIA_PAUSED) status = glia_queue_synchronize();
  if (status != GLIA_OK) fail_msg("%s: %s", row->name, glia_message());
  return true;
}

static void assert_same(const row_t *row, const test_maker_t *maker, const char *why,
                        const outcome_t *got, const outcome_t *want) {
  // Each may have been rounded once, from sums in another order.
  double tolerance = glia_dtype_is_float(maker->dtype) ? 2 * test_rounding(maker->dtype) : 0;
  tolerance += maker->dtype == GLIA_F64 ? 1e-13 : 1e-5;
  // No two calls draw the same roundings, and a result may be the sum of three rounded terms.
  if (getenv(STOCHASTIC)) tolerance *= 8;
  const char *type = glia_dtype_name(maker->dtype);
  if (got->accepted != want->accepted || got->count != want->count) {
    fail_msg("%s, %s, layout %d: only one call is accepted %s", row->name, type, maker->layout,
             why);
  }
  for (int64_t i = 0; i < want->count; i++) {
    if (test_is_close(got->values[i], want->values[i], tolerance * (1 + fabs(want->values[i]))))
      continue;
    fail_msg("%s, %s, layout %d: value %d is %g, not %g, %s", row->name, type, maker->layout,
             (int)i, got->values[i], want->values[i], why);
  }
}

// A tensor that is written cannot be broadcast.
static test_layout_t writable(test_layout_t layout) {
  return layout == TEST_BROADCAST ? TEST_REPEATED : layout;
}

// `call` has been made on the functional row. Makes it again, with a tensor for the result.
static bool call_with_out(const row_t *row, test_maker_t *maker, glia_call_t *call) {
  static outcome_t new, written;
  new.count = written.count = 0;
  maker->layout = writable(maker->layout);
  glia_value_t *out = &call->arguments[call->argument_count++];
  *out = test_make_like(maker, call->results[0].tensor);
  collect(&new, &call->results[0], true);
  call->op = row->op;
  if (!queue_and_run(row, call)) return false;
  collect(&written, out, false);
  assert_same(row, maker, "with out=", &written, &new);
  return true;
}

static void call_row(const row_t *row, const texts_t *texts, test_maker_t *maker,
                     outcome_t *outcome) {
  glia_value_t arguments[MOST_ARGUMENTS];
  glia_call_t call = {.op = find_row(row->functional),
                      .argument_count = texts->count,
                      .arguments = arguments,
                      .default_float = GLIA_F32,
                      .may_trade_accuracy = glia_lowered_operator(row->op)->trades_accuracy};
  test_layout_t layout = maker->layout;
  bool in_place = row->name[strcspn(row->name, ".") - 1] == '_';
  for (int i = 0; i < texts->count; i++) {
    maker->layout = in_place && i == 0 ? writable(layout) : layout;
    arguments[i] = test_make_value(maker, texts->of[i]);
  }
  outcome->accepted =
      queue_and_run(row, &call) && (call.op == row->op || call_with_out(row, maker, &call));
  outcome->count = 0;
  for (int i = 0; outcome->accepted && i < call.argument_count; i++)
    collect(outcome, &arguments[i], false);
  for (int i = 0; outcome->accepted && i < GLIA_MAX_RESULTS; i++)
    collect(outcome, &call.results[i], true);
  test_maker_free(maker);
  maker->layout = layout;
}

static texts_t find_texts(const row_t *row) {
  texts_t texts = {0};
  for (; row->schema && texts.count < row->schema->parameter_count; texts.count++) {
    const glia_parameter_t *parameter = &row->schema->parameters[texts.count];
    const char *written = find_written(row, parameter->name);
    texts.of[texts.count] = written ? written : usual_text(parameter);
  }
  if (row->schema) return texts;
  const test_case_t *found = whole_cases;
  while (!is_among(row, found->rows)) found++;
  for (const char *at = found->arguments; *at; at += strspn(at, " ")) {
    texts.of[texts.count++] = at;
    at += strcspn(at, " ");
  }
  return texts;
}

static void disable_passes(const char *passes) {
  setenv("GLIA_DISABLE_PASSES", passes, 1);
  assert_ok(glia_runtime_restart());
}

static bool must_take(const row_t *row, glia_dtype_t dtype, test_layout_t layout) {
  if (layout > (is_among(row, dense_rows) ? TEST_DENSE : TEST_STRIDED)) return false;
  if (is_among(row, integer_rows)) return dtype == GLIA_I64 || dtype == GLIA_U8;
  return dtype == GLIA_F32 || (dtype == GLIA_BF16 && !is_among(row, float32_rows));
}

// Adds the layouts that it accepts to the counts.
static void check_row(row_t row, glia_dtype_t dtype, int layouts, int *accepted) {
  static outcome_t plain[TEST_LAYOUT_COUNT], optimised;
  static test_maker_t maker;
  texts_t texts = find_texts(&row);
  maker.dtype = dtype;
  disable_passes("all");
  for (maker.layout = 0; (int)maker.layout < layouts; maker.layout++) {
    outcome_t *outcome = &plain[maker.layout];
    call_row(&row, &texts, &maker, outcome);
    accepted[maker.layout] += outcome->accepted;
    if (!outcome->accepted && must_take(&row, dtype, maker.layout)) {
      fail_msg("%s(%s) declines %s in layout %d: does it need a case?", row.name, row.variant,
               glia_dtype_name(dtype), maker.layout);
    }
    bool has_twin = maker.layout == TEST_STRIDED || maker.layout == TEST_BROADCAST;
    if (has_twin && outcome->accepted)
      assert_same(&row, &maker, "with other strides", outcome, outcome - 1);
  }
  disable_passes("");
  for (maker.layout = 0; (int)maker.layout < layouts; maker.layout++) {
    if (!plain[maker.layout].accepted) continue;
    call_row(&row, &texts, &maker, &optimised);
    assert_same(&row, &maker, "with the passes", &optimised, &plain[maker.layout]);
  }
}

static void check_table(glia_dtype_t dtype, int layouts) {
  int accepted[TEST_LAYOUT_COUNT] = {0};
  for (int op = 0; op < glia_lowered_operator_count(); op++)
    check_row(describe_row(op), dtype, layouts, accepted);
  // A row may leave a type or an odd layout to PyTorch, but a test of a few rows would be none.
  for (int layout = 0; layout < layouts; layout++) {
    assert_true(accepted[layout] > glia_lowered_operator_count() / 3);
  }
}

static void every_row_agrees_with_itself_in_every_layout(void **state) {
  (void)state;
  check_table(GLIA_F32, TEST_LAYOUT_COUNT);
  check_table(GLIA_I64, TEST_LAYOUT_COUNT);
}

static void every_row_agrees_with_itself_in_other_types(void **state) {
  (void)state;
  const glia_dtype_t dtypes[] = {GLIA_BF16, GLIA_F64, GLIA_U8, GLIA_BOOL};
  for (int i = 0; i < GLIA_COUNT(dtypes); i++) check_table(dtypes[i], TEST_STRIDED + 1);
}

static void other_paths_agree_with_themselves(void **state) {
  (void)state;
  int accepted[TEST_LAYOUT_COUNT] = {0};
  bool used[GLIA_COUNT(variants)] = {false};
  for (int op = 0; op < glia_lowered_operator_count(); op++) {
    row_t row = describe_row(op);
    for (int i = 0; i < GLIA_COUNT(variants); i++) {
      if (!row.schema || !is_among(&row, variants[i].rows)) continue;
      used[i] = true;
      row.variant = variants[i].arguments;
      check_row(row, GLIA_F32, TEST_LAYOUT_COUNT, accepted);
    }
  }
  for (int i = 0; i < GLIA_COUNT(variants); i++) assert_true(used[i]);
}

static void every_row_can_round_stochastically(void **state) {
  (void)state;
  setenv(STOCHASTIC, "1", 1);
  check_table(GLIA_BF16, TEST_DENSE + 1);
  unsetenv(STOCHASTIC);
}

int main(void) {
  setenv("GLIA_VERIFY", "1", 1);
  setenv("GLIA_THREADS", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_row_agrees_with_itself_in_every_layout),
      cmocka_unit_test(every_row_agrees_with_itself_in_other_types),
      cmocka_unit_test(other_paths_agree_with_themselves),
      cmocka_unit_test(every_row_can_round_stochastically),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
