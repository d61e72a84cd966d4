#include "graph/table.h"

#include <string.h>

#define ATTENTION_INPUTS "t:BHQD! t:BGKD! t:BGKV! ?f:BHQK ?i: ?i: ?i:BHRC ?f:NXY"

const glia_opcode_info_t glia_opcodes[GLIA_OP_COUNT] = {
    [GLIA_OP_MAP] = {"map", NULL, 0, "", false},
    [GLIA_OP_MATMUL] = {"matmul", "f:BMN! f:BMK f:BKN ?f:BMN", 1, "i", false},
    [GLIA_OP_GROUPED_MATMUL] = {"grouped_matmul", "f:GMN! f:GMK f:GKN i:G", 1, "i", false},
    [GLIA_OP_CONVOLUTION] = {"convolution", "f:NPQO f:NHWC f:ORSI ?f:O!", 1, "iiiiii", false},
    [GLIA_OP_CONVOLUTION_INPUT] = {"convolution_input", "f:NHWC f:NPQO f:ORSI ?f:C!", 1, "iiiiii",
                                   false},
    [GLIA_OP_CONVOLUTION_WEIGHT] = {"convolution_weight", "f:ORSI f:NHWC f:NPQO", 1, "iiiiii",
                                    false},
    [GLIA_OP_ATTENTION] = {"attention", "t:BHQV! s:BHQ " ATTENTION_INPUTS, 2, "rri", false},
    [GLIA_OP_ATTENTION_BACKWARD] = {"attention_backward",
                                    "t:BHQD! t:BGKD! t:BGKV! " ATTENTION_INPUTS
                                    " t:BHQV! s:BHQ t:BHQV! ?s:BHQ",
                                    3, "rri", false},
    [GLIA_OP_NORM] = {"norm", "f:RW! ?f:R f:R f:RW! ?f:W ?f:W", 3, "r", false},
    [GLIA_OP_NORM_BACKWARD] = {"norm_backward", "?f:RW! ?f:W ?f:W f:RW! f:RW! ?f:W ?f:R f:R", 3, "",
                               false},
    [GLIA_OP_SOFTMAX] = {"softmax", "f:RW! f:RW!", 1, "i", false},
    [GLIA_OP_SOFTMAX_BACKWARD] = {"softmax_backward", "f:RW! f:RW! f:RW!", 1, "i", false},
    [GLIA_OP_PICK] = {"pick", "a:R a:RW i:R", 1, "", false},
    [GLIA_OP_SPREAD] = {"spread", "a:RW a:R i:R", 1, "", false},
    [GLIA_OP_CROSS_ENTROPY] = {"cross_entropy", "f:R s:R2! f:RW! i:R", 2, "", false},
    [GLIA_OP_CROSS_ENTROPY_BACKWARD] = {"cross_entropy_backward", "f:RW! f:RW! i:R f:R ?s:R2!", 1,
                                        "", false},
    [GLIA_OP_CHECK] = {"check", NULL, 1, "iii", true, true},
    [GLIA_OP_GATHER] = {"gather", NULL, 1, "", false},
    [GLIA_OP_SCATTER] = {"scatter", NULL, 1, "i", false},
    [GLIA_OP_CUMSUM] = {"cumsum", "a:OLI a:OLI", 1, "", false},
    [GLIA_OP_ARG_EXTREME] = {"arg_extreme", "i:OI a:OLI", 1, "i", false},
    [GLIA_OP_ADAMW] = {"adamw", "t:N! t:N! t:N! ?t:N! t:N! t:N! t:N! t:N!", 4, "iiiiiiii", false},
    [GLIA_OP_HOST_CALL] = {"host_call", NULL, 0, "i", true},
    [GLIA_OP_NKI] = {"nki", NULL, 0, "i", true},
    [GLIA_OP_SORT] = {"sort", "a:RK! i:RK! a:RW!", 2, "i", false},
    [GLIA_OP_HEAD] = {"head",
                      "?f:R ?t:RK! ?t:KW ?f:W t:CW! t:CK! ?s:KW "
                      "?t:RK! ?t:KW ?f:W i:R ?f:R ?f:RW! ?s:R2!",
                      GLIA_HEAD_X, "i", false},
};

glia_convolution_views_t glia_convolution_views(const glia_instruction_t *instruction) {
  const glia_view_t *v = instruction->views;
  switch (instruction->opcode) {
    case GLIA_OP_CONVOLUTION: return (glia_convolution_views_t){.y = v, .x = v + 1, .w = v + 2};
    case GLIA_OP_CONVOLUTION_INPUT:
      return (glia_convolution_views_t){.x = v, .y = v + 1, .w = v + 2};
    default: return (glia_convolution_views_t){.w = v, .x = v + 1, .y = v + 2};
  }
}

bool glia_operand_takes_any_float(const glia_instruction_t *instruction, int k) {
  const char *text = glia_opcodes[instruction->opcode].operands;
  if (!text || instruction->node_count > 0) return false;
  for (; k > 0; k--) text += strcspn(text, " ") + 1;
  return text[*text == '?'] == 'f';
}

bool glia_writes_whole_buffer(const glia_graph_t *graph, const glia_instruction_t *instruction,
                              int k) {
  glia_view_t view = instruction->views[k];
  if (view.buffer < 0 || view.offset != 0 || instruction->opcode == GLIA_OP_SCATTER) return false;
  view = glia_view_distinct(view);
  return glia_view_end(&view) == graph->buffers.items[view.buffer].bytes &&
         glia_view_is_dense(&view);
}

const glia_node_t *glia_find_reduction(const glia_instruction_t *instruction) {
  for (int n = 0; n < instruction->node_count; n++) {
    if (instruction->nodes[n].kind == GLIA_NODE_REDUCE) return &instruction->nodes[n];
  }
  return NULL;
}

// Whether every position of the view is the same element.
static bool is_uniform(const glia_view_t *view) {
  for (int d = 0; d < view->ndim; d++) {
    if (view->shape[d] > 1 && view->stride[d] != 0) return false;
  }
  return true;
}

void glia_find_uniform_nodes(const glia_instruction_t *instruction, bool uniform[GLIA_MAX_NODES]) {
  for (int n = 0; n < instruction->node_count; n++) {
    const glia_node_t *node = &instruction->nodes[n];
    // A load of an output is a matmul's epilogue reading the product, which comes too late.
    uniform[n] = node->kind == GLIA_NODE_LOAD ? node->ref >= instruction->output_count &&
                                                    is_uniform(&instruction->views[node->ref])
                                              : !glia_node_writes(node);
    for (int a = 0; a < glia_node_arity(node); a++) uniform[n] &= uniform[node->arg[a]];
  }
}
