// Instructions. Each writes some views and reads others, and depends on other instructions only
// through the memory that those views share.
//
// Below, "outputs <- inputs; attributes" gives each instruction's operands in order. A `?` marks
// one that may be GLIA_NO_VIEW. No view is without elements, and no output overlaps itself or
// another operand, except as noted. The kernel headers give the types and strides that each one
// needs.
#ifndef GLIA_GRAPH_INSTRUCTION_H
#define GLIA_GRAPH_INSTRUCTION_H

#include "graph/expression.h"
#include "graph/view.h"

enum { GLIA_MAX_MAP_VIEWS = 20 };

typedef enum glia_opcode {
  // outputs... <- inputs...: views of one shape, and a body (expression.h) that writes each output
  // once. An output may equal an input exactly, unless it is reduced into.
  GLIA_OP_MAP,

  // c[B, M, N] <- a[B, M, K], b[B, K, N], bias?[B, M, N]; method. bias may equal c.
  // The compiler may add an epilogue: a body without a reduction, whose [B, M, N] outputs follow c
  // and whose inputs follow bias. It runs after the product, and may load and overwrite c.
  GLIA_OP_MATMUL,
  // c[G, M, N] <- a[G, M, K], b[G, K, N], ends[G]; the dimension that the groups share out. Unless
  // that is K, c has stride 0 along G. See kernels/grouped_matmul.h.
  GLIA_OP_GROUPED_MATMUL,

  // y[N, P, Q, O] <- x[N, H, W, C], w[O, R, S, C / groups], bias?[O], all contiguous; the stride,
  // padding and dilation of the height, and then of the width. See kernels/convolution.h.
  GLIA_OP_CONVOLUTION,
  // x <- y, w, bias?[C]; the same.
  GLIA_OP_CONVOLUTION_INPUT,
  // w <- x, y; the same.
  GLIA_OP_CONVOLUTION_WEIGHT,

  // out, logsumexp <- q, k, v, mask?, seed?, offset?, table?, tiles?; scale (real), dropout (real),
  // causal. seed and offset are int64 with no dimensions, and present if dropout is not 0. table
  // and tiles are another form of mask (base/mask_tiles.h).
  GLIA_OP_ATTENTION,
  // grad_q, grad_k, grad_v <- the same inputs, out, logsumexp, grad_out, grad_logsumexp?; the same.
  GLIA_OP_ATTENTION_BACKWARD,

  // y[R, W], mean?[R], rstd[R] <- x[R, W], weight?[W], bias?[W]; eps (real). No mean: RMS norm.
  GLIA_OP_NORM,
  // grad_x?, grad_weight?, grad_bias? <- grad_y, x, weight?, mean?, rstd
  GLIA_OP_NORM_BACKWARD,

  // y[R, W] <- x[R, W]; kind (0 plain, 1 log, 2 safe)
  GLIA_OP_SOFTMAX,
  // grad_x[R, W] <- grad_y, y; kind
  GLIA_OP_SOFTMAX_BACKWARD,

  // picked[R] <- x[R, W], target[R]: x[row, target], or 0 for a target outside [0, W). Any one
  // type.
  GLIA_OP_PICK,
  // out[R, W] <- value[R], target[R]: zeros, but for value at [row, target]. PICK's gradient.
  GLIA_OP_SPREAD,
  // picked[R], normalizer[R, 2] <- x[R, W], target[R]: PICK of a log SOFTMAX.
  GLIA_OP_CROSS_ENTROPY,
  // grad_x[R, W] <- x[R, W], target[R], grad_picked[R], normalizer?[R, 2]
  GLIA_OP_CROSS_ENTROPY_BACKWARD,

  // checked <- values, both int64 and of one shape; kind (glia_check_kind_t), size, ignored,
  // text.
  // The only instruction that can fail on its data, and never dropped. What must not happen after a
  // failure reads `checked`, and is skipped.
  GLIA_OP_CHECK,

  // dense[S...] <- table[S..., N1, ..., Nk], index1[S...], ..., indexk[S...], with k from 1 to 4:
  // dense[p] = table[p, index1[p], ..., indexk[p]], or 0 if an index is out of range. The table has
  // stride 0 along the dimensions of S that it does not vary with. Indices are int64.
  GLIA_OP_GATHER,
  // table <- dense, index1, ..., indexk; kind. The reverse; the rest of the table is kept.
  // Kind 0 replaces, 1 adds term by term, and 2 (float32) sums each element's terms and adds that.
  GLIA_OP_SCATTER,

  // out[O, L, I] <- x[O, L, I]
  GLIA_OP_CUMSUM,
  // where[O, I] <- x[O, L, I]; largest
  GLIA_OP_ARG_EXTREME,

  // param, mean, square, scaled_grad? <- param, mean, square, grad, uniforms...: made by the
  // compiler from a MAP. Its body only computes the eight coefficients of kernels/adamw.h, and the
  // attributes say which nodes those are.
  GLIA_OP_ADAMW,

  // outputs... <- inputs...; its number among the graph's host calls (executor/host_call.h). Runs
  // outside the team. An output may equal an input, and views may be without elements. Its origin
  // is negative, and tells its name from other names.
  GLIA_OP_HOST_CALL,
  // outputs... <- inputs...; launch (executor/nki_launches.h): an NKI kernel, on views of bytes.
  // Like a host call it runs outside the team and can fail.
  GLIA_OP_NKI,

  // values[R, K], places[R, K] <- x[R, W]; descending. The first K <= W of each row, stably sorted.
  GLIA_OP_SORT,

  // picked?[R], grad_x?[R, K], grad_w?[K, W], grad_bias?[W], logits[C, W], gathered[C, K],
  // sums?[K, W] <- x?[R, K], w?[K, W], bias?[W], target[R], grad_picked?[R], scores?[R, W],
  // normalizer?[R, 2]; method. Made by the compiler from a MATMUL, its CROSS_ENTROPY
  // and their gradients. The last three outputs are scratch memory. See kernels/head.h.
  GLIA_OP_HEAD,

  GLIA_OP_COUNT
} glia_opcode_t;

// The method of a MATMUL or a HEAD. One ON_HOST is bfloat16, and takes no epilogue.
enum { GLIA_PRODUCT_ACCURATE, GLIA_PRODUCT_MAY_TRADE_ACCURACY, GLIA_PRODUCT_ON_HOST };

typedef enum glia_check_kind {
  GLIA_CHECK_INDEX,         // in [0, size)
  GLIA_CHECK_WRAPPING,      // in [-size, size); `size` is added to a negative one
  GLIA_CHECK_TARGET,        // in [0, size), or equal to `ignored`, which becomes -1
  GLIA_CHECK_DIVISOR,       // not 0
  GLIA_CHECK_DISTRIBUTION,  // not 0, which stands for weights that cannot be drawn from
  GLIA_CHECK_REPEATS,       // not 0, which stands for counts that do not add up to `size`
  GLIA_CHECK_ASSERTION,     // not 0; the text is the message of a failure
  GLIA_CHECK_KIND_COUNT
} glia_check_kind_t;

// A text takes up the last attributes, if any: 8 bytes in each, padded with zeros.
enum { GLIA_CHECK_TEXT = 3, GLIA_MAX_TEXT_BYTES = 960 };

typedef union glia_number {
  int64_t integer;
  double real;
} glia_number_t;

typedef struct glia_instruction {
  glia_opcode_t opcode;
  int output_count, view_count;  // the outputs come first
  int attribute_count, node_count;
  int origin;  // the operator that it came from (see glia_origin_name_fn), for messages
  glia_view_t *views;
  glia_number_t *attributes;
  glia_node_t *nodes;
} glia_instruction_t;

typedef const char *glia_origin_name_fn(int origin);

#endif
