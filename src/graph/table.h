// The instruction table: what the verifier, the printer and the passes know about each opcode.
#ifndef GLIA_GRAPH_TABLE_H
#define GLIA_GRAPH_TABLE_H

#include "graph/graph.h"

typedef struct glia_opcode_info {
  const char *name;
  // The operands, outputs first, or NULL where their number varies. Each is written as
  //   [?] type ':' dimensions [!]
  // `?`: optional. `!`: the last dimension has stride 1. A dimension is a letter, which stands for
  // one size throughout, or a digit. The type is f (float32, bfloat16 or float16), s (float32),
  // i (int64), or t or a, which stand for one type throughout: t a float, a any.
  const char *operands;
  int output_count;
  const char *attributes;  // one letter each: i for an integer, r for a real
  bool has_effect;         // stays even if nothing reads its outputs
  bool has_text;           // further attributes may follow, which hold one (graph/instruction.h)
} glia_opcode_info_t;

extern const glia_opcode_info_t glia_opcodes[GLIA_OP_COUNT];

// Names for the operands and attributes that passes and the executor pick out.
enum { GLIA_SOFTMAX_KIND_LOG = 1, GLIA_SOFTMAX_KIND_COUNT = 3 };
enum { GLIA_SCATTER_REPLACE, GLIA_SCATTER_ADD, GLIA_SCATTER_ADD_SUMS, GLIA_SCATTER_KIND_COUNT };
enum { GLIA_MATMUL_A, GLIA_MATMUL_B, GLIA_MATMUL_BIAS, GLIA_MATMUL_INPUTS };
enum { GLIA_GROUPED_ROWS, GLIA_GROUPED_COLUMNS, GLIA_GROUPED_DEPTH };
enum { GLIA_MAX_CONVOLUTION_SIZE = 1 << 24, GLIA_MAX_CONVOLUTION_STEP = 1 << 13 };
enum { GLIA_ADAMW_OUTPUTS = 4, GLIA_ADAMW_ARRAYS = 8 };
enum {
  GLIA_ADAMW_GRAD_SCALE,
  GLIA_ADAMW_MEAN_WEIGHT,
  GLIA_ADAMW_SQUARE_DECAY,
  GLIA_ADAMW_SQUARE_WEIGHT,
  GLIA_ADAMW_PARAM_DECAY,
  GLIA_ADAMW_STEP,
  GLIA_ADAMW_CORRECTION,
  GLIA_ADAMW_EPS,
  GLIA_ADAMW_COEFFICIENTS
};
enum {
  GLIA_HEAD_PICKED,
  GLIA_HEAD_GRAD_X,
  GLIA_HEAD_GRAD_W,
  GLIA_HEAD_GRAD_BIAS,
  GLIA_HEAD_LOGITS,
  GLIA_HEAD_GATHERED,
  GLIA_HEAD_SUMS,
  GLIA_HEAD_X,  // the first input
  GLIA_HEAD_W,
  GLIA_HEAD_BIAS,
  GLIA_HEAD_TARGET,
  GLIA_HEAD_GRAD_PICKED,
  GLIA_HEAD_SCORES,
  GLIA_HEAD_NORMALIZER,
  GLIA_HEAD_VIEWS,
  GLIA_HEAD_GRADIENTS = GLIA_HEAD_LOGITS - GLIA_HEAD_GRAD_X
};

// Whether a HEAD's grad_w, which is [K, W], is written along K.
static inline bool glia_head_is_transposed(const glia_view_t *grad_w) {
  return grad_w->shape[1] > 1 && grad_w->stride[1] != 1;
}

static inline glia_view_t *glia_inputs(const glia_instruction_t *instruction) {
  return instruction->views + instruction->output_count;
}

static inline int glia_input_count(const glia_instruction_t *instruction) {
  return instruction->view_count - instruction->output_count;
}

// A host call or an NKI kernel. The passes leave these in their order, and they run outside the
// team.
static inline bool glia_is_opaque(const glia_instruction_t *instruction) {
  return instruction->opcode == GLIA_OP_HOST_CALL || instruction->opcode == GLIA_OP_NKI;
}

static inline bool glia_is_host_product(const glia_instruction_t *instruction) {
  return instruction->opcode == GLIA_OP_MATMUL &&
         instruction->attributes[0].integer == GLIA_PRODUCT_ON_HOST;
}

typedef struct glia_convolution_views {
  const glia_view_t *x, *w, *y;
} glia_convolution_views_t;

// The operands of any of the three convolution instructions.
glia_convolution_views_t glia_convolution_views(const glia_instruction_t *instruction);

// Whether operand `k` of a kernel may be any of float32, bfloat16 and float16.
bool glia_operand_takes_any_float(const glia_instruction_t *instruction, int k);

// Whether output `k` gives a value to every byte of its buffer.
bool glia_writes_whole_buffer(const glia_graph_t *graph, const glia_instruction_t *instruction,
                              int k);

// The body's REDUCE node, or NULL.
const glia_node_t *glia_find_reduction(const glia_instruction_t *instruction);

// Marks the nodes whose value is the same at every position.
void glia_find_uniform_nodes(const glia_instruction_t *instruction, bool uniform[GLIA_MAX_NODES]);

#endif
