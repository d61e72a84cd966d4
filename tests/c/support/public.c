#include "support/public.h"

#include <math.h>

#include "base/status.h"
#include "base/util.h"

enum { WIDTH = 16, WORDS = 24, MAX_TOKENS = 4096 };

glia_status_t test_transpose(glia_tensor_t matrix, glia_tensor_t *out_view) {
  glia_tensor_info_t m;
  GLIA_TRY(glia_tensor_describe(matrix, &m));
  glia_tensor_info_t swapped = {
      m.type, 2, {m.shape[1], m.shape[0]}, {m.strides[1], m.strides[0]}, m.offset};
  return glia_tensor_view(matrix, &swapped, out_view);
}

enum { TABLE, WEIGHT, MEANS, SQUARES = MEANS + 2, COUNT = SQUARES + 2, ONE, WORDS_IN, STATE };
enum {
  ROWS,
  NORMED,
  MEAN,
  RSTD,
  LOGITS,
  SCORES,
  TOTAL,
  GRAD_SCORES,
  GRAD_LOGITS,
  NORMED_T,
  WEIGHT_T,
  GRAD_WEIGHT,
  GRAD_NORMED,
  GRAD_ROWS,
  GRAD_TABLE = GRAD_ROWS + 3,
  TEMPORARIES
};

static glia_status_t forward(const glia_tensor_t *s, glia_tensor_t words, glia_tensor_t *t,
                             glia_tensor_t *out_loss) {
  GLIA_TRY(OP("embedding", &t[ROWS], 1, T(s[TABLE]), T(words)));
  GLIA_TRY(OP("native_layer_norm", &t[NORMED], 3, T(t[ROWS]), INTS(WIDTH), NONE, NONE, R(1e-5)));
  GLIA_TRY(OP("mm", &t[LOGITS], 1, T(t[NORMED]), T(s[WEIGHT])));
  GLIA_TRY(OP("_log_softmax", &t[SCORES], 1, T(t[LOGITS]), I(1), I(0)));
  glia_tensor_t pair[2];
  GLIA_TRY(OP("nll_loss_forward", pair, 2, T(t[SCORES]), T(words), NONE, I(1), I(-100)));
  *out_loss = pair[0];
  t[TOTAL] = pair[1];
  return GLIA_OK;
}

static glia_status_t backward(const glia_tensor_t *s, glia_tensor_t words, glia_tensor_t *t) {
  GLIA_TRY(OP("nll_loss_backward", &t[GRAD_SCORES], 1, T(s[ONE]), T(t[SCORES]), T(words), NONE,
              I(1), I(-100), T(t[TOTAL])));
  GLIA_TRY(OP("_log_softmax_backward_data", &t[GRAD_LOGITS], 1, T(t[GRAD_SCORES]), T(t[SCORES]),
              I(1), {GLIA_ARG_TYPE, .type = GLIA_TYPE_FLOAT32}));
  GLIA_TRY(test_transpose(t[NORMED], &t[NORMED_T]));
  GLIA_TRY(test_transpose(s[WEIGHT], &t[WEIGHT_T]));
  GLIA_TRY(OP("mm", &t[GRAD_WEIGHT], 1, T(t[NORMED_T]), T(t[GRAD_LOGITS])));
  GLIA_TRY(OP("mm", &t[GRAD_NORMED], 1, T(t[GRAD_LOGITS]), T(t[WEIGHT_T])));
  GLIA_TRY(OP("native_layer_norm_backward", &t[GRAD_ROWS], 3, T(t[GRAD_NORMED]), T(t[ROWS]),
              INTS(WIDTH), T(t[MEAN]), T(t[RSTD]), NONE, NONE, INTS(1, 0, 0)));
  return OP("embedding_dense_backward", &t[GRAD_TABLE], 1, T(t[GRAD_ROWS]), T(words), I(WORDS),
            I(-1), I(0));
}

static glia_status_t update(const glia_tensor_t *s, const glia_tensor_t *t) {
  GLIA_TRY(OP("add_.Scalar", NULL, 0, T(s[COUNT]), I(1)));
  return OP("_fused_adamw_", NULL, 0, TENSORS(s[TABLE], s[WEIGHT]),
            TENSORS(t[GRAD_TABLE], t[GRAD_WEIGHT]), TENSORS(s[MEANS], s[MEANS + 1]),
            TENSORS(s[SQUARES], s[SQUARES + 1]), {.kind = GLIA_ARG_TENSORS},
            TENSORS(s[COUNT], s[COUNT]), R(0.01), R(0.9), R(0.99), R(0.01), R(1e-8), I(0), I(0));
}

static glia_status_t step(void *state, const glia_tensor_t *words, glia_tensor_t *out_loss) {
  glia_tensor_t t[TEMPORARIES] = {{0}};
  glia_status_t status = forward(state, *words, t, out_loss);
  if (status == GLIA_OK) status = backward(state, *words, t);
  if (status == GLIA_OK) status = update(state, t);
  for (int i = 0; i < TEMPORARIES; i++) glia_tensor_free(t[i]);
  return status;
}

static glia_status_t make_state(glia_tensor_t *s, int tokens) {
  for (int i = TABLE; i < COUNT; i += 2) {
    GLIA_TRY(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(WORDS, WIDTH), &s[i]));
    GLIA_TRY(glia_tensor_create(GLIA_TYPE_FLOAT32, SHAPE(WIDTH, WORDS), &s[i + 1]));
  }
  GLIA_TRY(glia_tensor_create(GLIA_TYPE_FLOAT32, 0, NULL, &s[COUNT]));
  GLIA_TRY(glia_tensor_create(GLIA_TYPE_FLOAT32, 0, NULL, &s[ONE]));
  GLIA_TRY(OP("fill_.Scalar", NULL, 0, T(s[ONE]), I(1)));
  GLIA_TRY(glia_tensor_create(GLIA_TYPE_INT64, SHAPE(tokens), &s[WORDS_IN]));
  float table[WORDS * WIDTH];
  int64_t words[MAX_TOKENS];
  for (int i = 0; i < GLIA_COUNT(table); i++) table[i] = (float)((i * 2654435761U) >> 20 & 15);
  for (int i = 0; i < tokens; i++) words[i] = i * 7 % WORDS;
  GLIA_TRY(glia_tensor_write(s[TABLE], table, sizeof table));
  return glia_tensor_write(s[WORDS_IN], words, (size_t)tokens * sizeof *words);
}

glia_status_t test_train(int tokens, bool compiled, float *out_loss) {
  glia_tensor_t state[STATE] = {{0}}, loss = {0}, *words = &state[WORDS_IN];
  glia_compiled_t graph = {0};
  *out_loss = NAN;
  glia_status_t status = make_state(state, tokens);
  if (status == GLIA_OK && compiled)
    status = glia_compiled_create(step, state, words, 1, 1, &graph);
  for (int i = 0; i < 2 && status == GLIA_OK; i++) {
    glia_tensor_free(loss);
    loss.id = 0;
    status = compiled ? glia_compiled_run(graph, words, 1, &loss, 1) : step(state, words, &loss);
  }
  if (status == GLIA_OK) status = glia_tensor_read(loss, out_loss, sizeof *out_loss);
  glia_tensor_free(loss);
  glia_compiled_free(graph);
  for (int i = 0; i < STATE; i++) glia_tensor_free(state[i]);
  return status;
}
