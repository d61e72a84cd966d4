// One step of an LSTM or a GRU, after its two matrix products. PyTorch calls these operators on
// every accelerator and has no CPU kernel for them, so results and workspaces are laid out as
// CUDA's.
//
// A state is [batch, width]. Gates lie side by side, as [batch, gates * width].
#include "lower/map.h"
#include "lower/operators.h"

enum { LSTM_INPUT, LSTM_FORGET, LSTM_CELL, LSTM_OUTPUT, LSTM_GATES };

// A GRU's workspace also holds the old state, and the hidden part of the new gate with its bias.
enum {
  GRU_RESET,
  GRU_UPDATE,
  GRU_NEW,
  GRU_GATES,
  GRU_STATE = GRU_GATES,
  GRU_HIDDEN_NEW,
  GRU_SAVED
};

// The arguments of both forward operators.
enum { INPUT_GATES, HIDDEN_GATES, STATE, INPUT_BIAS, HIDDEN_BIAS };

typedef struct cell {
  glia_builder_t *builder;
  glia_view_t state;  // a layout
} cell_t;

// `matrix` holds `parts` states side by side.
static bool begin_cell(cell_t *c, glia_builder_t *b, const glia_view_t *matrix, int parts) {
  REQUIRE(matrix && is_float(matrix->dtype) && matrix->ndim == 2 && matrix->shape[1] % parts == 0);
  *c = (cell_t){b, GLIA_LAYOUT(matrix->dtype, matrix->shape[0], matrix->shape[1] / parts)};
  return true;
}

static glia_view_t layout_of(const cell_t *c, int parts) {
  return GLIA_LAYOUT(c->state.dtype, c->state.shape[0], parts * c->state.shape[1]);
}

static bool is_matrix(const cell_t *c, int argument, int parts) {
  const glia_view_t *given = tensor_at(c->builder, argument), wanted = layout_of(c, parts);
  return given && given->dtype == wanted.dtype && glia_view_same_shape(given, &wanted);
}

static bool is_bias(const cell_t *c, int argument, int gates) {
  const glia_view_t *given = tensor_at(c->builder, argument);
  if (!given) return !is_given(c->builder, argument);
  return given->dtype == c->state.dtype && given->ndim == 1 &&
         given->shape[0] == gates * c->state.shape[1];
}

static bool begin_forward(cell_t *c, glia_builder_t *b, int gates) {
  return begin_cell(c, b, tensor_at(b, INPUT_GATES), gates) && is_matrix(c, HIDDEN_GATES, gates) &&
         is_matrix(c, STATE, 1) && is_bias(c, INPUT_BIAS, gates) && is_bias(c, HIDDEN_BIAS, gates);
}

static glia_view_t part_of(const cell_t *c, const glia_view_t *whole, int part) {
  return glia_view_narrow(whole, whole->ndim - 1, part * c->state.shape[1], c->state.shape[1]);
}

static void begin_map(glia_map_t *m, const cell_t *c) {
  glia_map_begin(m, c->builder, &c->state, c->state.dtype);
}

static glia_term_t load_part(glia_map_t *m, const cell_t *c, const glia_view_t *whole, int part) {
  glia_view_t view = part_of(c, whole, part);
  return load(m, &view);
}

// The parts of one tensor interleave, so each needs a map of its own.
static void finish_part(glia_map_t *m, const cell_t *c, const glia_view_t *whole, int part,
                        glia_term_t x) {
  glia_view_t view = part_of(c, whole, part);
  glia_map_finish(m, &view, x);
}

static void copy_part(const cell_t *c, const glia_view_t *whole, int part,
                      const glia_view_t *from) {
  glia_view_t view = part_of(c, whole, part);
  glia_build_copy(c->builder, &view, from);
}

// Ends the map with a temporary that is not rounded to 16 bits.
static glia_view_t finish_unrounded(glia_map_t *m, const cell_t *c, glia_term_t x) {
  glia_view_t layout = glia_layout_contiguous(&c->state, glia_dtype_lane(c->state.dtype));
  glia_view_t kept = glia_build_temporary(c->builder, layout);
  glia_map_finish(m, &kept, x);
  return kept;
}

// One gate of INPUT_GATES or HIDDEN_GATES, with its bias.
static glia_term_t biased(glia_map_t *m, const cell_t *c, int side, int gate) {
  const glia_view_t *bias = tensor_at(c->builder, side == INPUT_GATES ? INPUT_BIAS : HIDDEN_BIAS);
  glia_term_t x = load_part(m, c, tensor_at(c->builder, side), gate);
  return bias ? add(m, x, load_part(m, c, bias, gate)) : x;
}

static glia_view_t activate(const cell_t *c, int gate, glia_function_t function) {
  glia_map_t m;
  begin_map(&m, c);
  glia_term_t from_input = biased(&m, c, INPUT_GATES, gate);
  glia_term_t sum = add(&m, from_input, biased(&m, c, HIDDEN_GATES, gate));
  return finish_unrounded(&m, c, unary(&m, function, sum));
}

static glia_term_t complement(glia_map_t *m, glia_term_t x) {
  return sub(m, constant(m, 1), x);
}

// These two take the gradient of an activation's result y back to its argument.
static glia_term_t through_sigmoid(glia_map_t *m, glia_term_t grad, glia_term_t y) {
  return mul(m, mul(m, grad, complement(m, y)), y);
}

static glia_term_t through_tanh(glia_map_t *m, glia_term_t grad, glia_term_t y) {
  return mul(m, grad, complement(m, square(m, y)));
}

static void sum_over_batch(glia_builder_t *b, int result, const glia_view_t *grad_gates) {
  glia_view_t sums =
      glia_build_result(b, result, GLIA_LAYOUT(grad_gates->dtype, grad_gates->shape[1]));
  glia_map_t m;
  glia_map_begin(&m, b, grad_gates, grad_gates->dtype);
  glia_map_reduce(&m, &sums, GLIA_FN_ADD, load(&m, grad_gates));
}

// ---- LSTM: cy = forget * cx + input * cell, and hy = output * tanh(cy) ----

// (input_gates, hidden_gates, cx, input_bias, hidden_bias) -> (hy, cy, the activated gates)
static bool lower_lstm(glia_builder_t *b) {
  cell_t c;
  REQUIRE(begin_forward(&c, b, LSTM_GATES));
  glia_view_t hy = glia_build_result(b, 0, c.state), cy = glia_build_result(b, 1, c.state);
  glia_view_t workspace = glia_build_result(b, 2, layout_of(&c, LSTM_GATES)), gates[LSTM_GATES];
  for (int g = 0; g < LSTM_GATES; g++) {
    gates[g] = activate(&c, g, g == LSTM_CELL ? GLIA_FN_TANH : GLIA_FN_SIGMOID);
    copy_part(&c, &workspace, g, &gates[g]);
  }
  glia_map_t map, *m = &map;
  begin_map(m, &c);
  glia_term_t gate[LSTM_GATES];
  for (int g = 0; g < LSTM_GATES; g++) gate[g] = load(m, &gates[g]);
  glia_term_t kept = mul(m, gate[LSTM_FORGET], load(m, tensor_at(b, STATE)));
  glia_term_t cell = mul_add(m, gate[LSTM_INPUT], gate[LSTM_CELL], kept);
  glia_map_store(m, &cy, cell);
  glia_map_finish(m, &hy, mul(m, gate[LSTM_OUTPUT], unary(m, GLIA_FN_TANH, cell)));
  return true;
}

static glia_term_t load_or_zero(glia_map_t *m, const glia_view_t *view) {
  return view ? load(m, view) : constant(m, 0);
}

// (grad_hy, grad_cy, cx, cy, workspace, has_bias) -> (grad_gates, grad_cx, grad_bias). Either
// gradient may be left out, and without both there is no result.
static bool lower_lstm_backward(glia_builder_t *b) {
  cell_t c;
  const glia_view_t *grad_hy = tensor_at(b, 0), *grad_cy = tensor_at(b, 1),
                    *saved = tensor_at(b, 4);
  REQUIRE(begin_cell(&c, b, saved, LSTM_GATES) && is_matrix(&c, 2, 1) && is_matrix(&c, 3, 1));
  for (int i = 0; i < 2; i++) REQUIRE(!is_given(b, i) || is_matrix(&c, i, 1));
  if (!grad_hy && !grad_cy) return true;
  glia_view_t grad_gates = glia_build_result(b, 0, layout_of(&c, LSTM_GATES));
  glia_view_t grad_cx = glia_build_result(b, 1, c.state);

  glia_map_t map, *m = &map;
  begin_map(m, &c);
  glia_view_t squashed = finish_unrounded(m, &c, unary(m, GLIA_FN_TANH, load(m, tensor_at(b, 3))));
  begin_map(m, &c);
  glia_term_t grad = load_or_zero(m, grad_hy);
  grad = mul(m, grad, load_part(m, &c, saved, LSTM_OUTPUT));
  grad = through_tanh(m, grad, load(m, &squashed));
  glia_view_t grad_cell = finish_unrounded(m, &c, add(m, grad, load_or_zero(m, grad_cy)));

  // What each gate was multiplied by.
  const glia_view_t factors[LSTM_GATES] = {
      [LSTM_INPUT] = part_of(&c, saved, LSTM_CELL),
      [LSTM_FORGET] = *tensor_at(b, 2),
      [LSTM_CELL] = part_of(&c, saved, LSTM_INPUT),
      [LSTM_OUTPUT] = squashed,
  };
  for (int g = 0; g < LSTM_GATES; g++) {
    begin_map(m, &c);
    grad = load_or_zero(m, g == LSTM_OUTPUT ? grad_hy : &grad_cell);
    grad = mul(m, grad, load(m, &factors[g]));
    glia_term_t gate = load_part(m, &c, saved, g);
    grad = g == LSTM_CELL ? through_tanh(m, grad, gate) : through_sigmoid(m, grad, gate);
    finish_part(m, &c, &grad_gates, g, grad);
  }
  begin_map(m, &c);
  grad = load(m, &grad_cell);
  glia_map_finish(m, &grad_cx, mul(m, grad, load_part(m, &c, saved, LSTM_FORGET)));
  if (integer_at(b, 5)) sum_over_batch(b, 2, &grad_gates);
  return true;
}

// ---- GRU: new = tanh(input_new + reset * hidden_new), and hy = new + update * (hx - new) ----

// (input_gates, hidden_gates, hx, input_bias, hidden_bias) -> (hy, workspace)
static bool lower_gru(glia_builder_t *b) {
  cell_t c;
  REQUIRE(begin_forward(&c, b, GRU_GATES));
  glia_view_t hy = glia_build_result(b, 0, c.state);
  glia_view_t workspace = glia_build_result(b, 1, layout_of(&c, GRU_SAVED)), saved[GRU_SAVED];
  saved[GRU_RESET] = activate(&c, GRU_RESET, GLIA_FN_SIGMOID);
  saved[GRU_UPDATE] = activate(&c, GRU_UPDATE, GLIA_FN_SIGMOID);
  saved[GRU_STATE] = *tensor_at(b, STATE);

  glia_map_t map, *m = &map;
  begin_map(m, &c);
  saved[GRU_HIDDEN_NEW] = finish_unrounded(m, &c, biased(m, &c, HIDDEN_GATES, GRU_NEW));
  begin_map(m, &c);
  glia_term_t sum = biased(m, &c, INPUT_GATES, GRU_NEW), reset = load(m, &saved[GRU_RESET]);
  sum = mul_add(m, reset, load(m, &saved[GRU_HIDDEN_NEW]), sum);
  saved[GRU_NEW] = finish_unrounded(m, &c, unary(m, GLIA_FN_TANH, sum));
  begin_map(m, &c);
  glia_term_t new = load(m, &saved[GRU_NEW]), change = sub(m, load(m, &saved[GRU_STATE]), new);
  glia_map_finish(m, &hy, mul_add(m, load(m, &saved[GRU_UPDATE]), change, new));
  for (int part = 0; part < GRU_SAVED; part++) copy_part(&c, &workspace, part, &saved[part]);
  return true;
}

// (grad_hy, workspace, has_bias) -> the gradients of the forward operator's five arguments
static bool lower_gru_backward(glia_builder_t *b) {
  cell_t c;
  const glia_view_t *grad_hy = tensor_at(b, 0), *saved = tensor_at(b, 1);
  REQUIRE(begin_cell(&c, b, saved, GRU_SAVED) && is_matrix(&c, 0, 1));
  glia_view_t grad_input = glia_build_result(b, INPUT_GATES, layout_of(&c, GRU_GATES));
  glia_view_t grad_hidden = glia_build_result(b, HIDDEN_GATES, layout_of(&c, GRU_GATES));
  glia_view_t grad_hx = glia_build_result(b, STATE, c.state), grads[GRU_GATES];

  glia_map_t map, *m = &map;
  begin_map(m, &c);
  glia_term_t grad = load(m, grad_hy), update = load_part(m, &c, saved, GRU_UPDATE);
  glia_map_store(m, &grad_hx, mul(m, grad, update));
  grad = mul(m, grad, complement(m, update));
  grad = through_tanh(m, grad, load_part(m, &c, saved, GRU_NEW));
  grads[GRU_NEW] = finish_unrounded(m, &c, grad);

  begin_map(m, &c);
  glia_term_t change = load_part(m, &c, saved, GRU_STATE);
  change = sub(m, change, load_part(m, &c, saved, GRU_NEW));
  grad = mul(m, load(m, grad_hy), change);
  grad = through_sigmoid(m, grad, load_part(m, &c, saved, GRU_UPDATE));
  grads[GRU_UPDATE] = finish_unrounded(m, &c, grad);

  begin_map(m, &c);
  grad = load(m, &grads[GRU_NEW]);
  glia_term_t reset = load_part(m, &c, saved, GRU_RESET);
  glia_view_t grad_hidden_new = part_of(&c, &grad_hidden, GRU_NEW);
  glia_map_store(m, &grad_hidden_new, mul(m, grad, reset));
  grad = mul(m, grad, load_part(m, &c, saved, GRU_HIDDEN_NEW));
  grads[GRU_RESET] = finish_unrounded(m, &c, through_sigmoid(m, grad, reset));

  for (int g = 0; g < GRU_GATES; g++) {
    copy_part(&c, &grad_input, g, &grads[g]);
    if (g != GRU_NEW) copy_part(&c, &grad_hidden, g, &grads[g]);
  }
  if (integer_at(b, 2)) {
    sum_over_batch(b, INPUT_BIAS, &grad_input);
    sum_over_batch(b, HIDDEN_BIAS, &grad_hidden);
  }
  return true;
}

static const glia_operator_t rows[] = {
    ROW("_thnn_fused_lstm_cell", GLIA_NEW, lower_lstm, 0),
    ROW("_thnn_fused_lstm_cell_backward_impl", GLIA_NEW, lower_lstm_backward, 0),
    ROW("_thnn_fused_gru_cell", GLIA_NEW, lower_gru, 0),
    ROW("_thnn_fused_gru_cell_backward", GLIA_NEW, lower_gru_backward, 0),
};

const glia_family_t glia_recurrent_family = {rows, GLIA_COUNT(rows)};
