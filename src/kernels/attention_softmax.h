// Attention's work on scores between its matrix products. simd/attention_softmax.c defines it once
// per ISA.
#ifndef GLIA_KERNELS_ATTENTION_SOFTMAX_H
#define GLIA_KERNELS_ATTENTION_SOFTMAX_H

#include "kernels/gemm.h"

// What some part of a mask holds. A part with neither flag cannot exist.
enum {
  GLIA_MASK_SHOWS = 1,  // something other than -infinity
  GLIA_MASK_ADDS = 2,   // something other than 0
};

// Whether dropout keeps a score is a hash of two random words of its query and one of its key,
// compared with `threshold`. The words come from the seed, the offset and the position alone.
typedef struct glia_dropout {
  bool active;
  int32_t threshold;
  float gain;  // of what is kept
  uint32_t key_salt;
  uint64_t query_salt;
} glia_dropout_t;

// What is known of each query of a block. Each array has room for a whole number of vectors.
typedef struct glia_query_state {
  // In backward, a probability is exp(score - reference) * factor.
  float *reference;  // forward: the greatest score so far
  float *total;      // forward: the sum of the weights so far; backward: out . grad_out
  float *factor;     // forward: by which the last step shrank the earlier weights
  uint32_t *pattern, *multiplier;  // the words for dropout
} glia_query_state_t;

// A block of scores, with rows `stride` apart that have room for a whole number of vectors.
typedef struct glia_scores {
  float *data;
  int64_t stride, keys, queries;
  int64_t first_key;
  glia_query_state_t state;  // of the first of these queries on
  const glia_dropout_t *dropout;
} glia_scores_t;

enum { GLIA_MOST_STEP_KEYS = 256 };

typedef struct glia_attention_kernels {
  // These take scores as [keys][queries], so that each query keeps to one lane.

  // Sets the score of key i and query j to -infinity where i + lead > j.
  void (*hide_future)(const glia_scores_t *scores, int64_t lead);
  // One step of the running softmax: turns scores into weights, after dropout but without its
  // gain, and updates the state.
  void (*weigh)(const glia_scores_t *scores);
  // Turns scores into probabilities after dropout, and `grads`, which are the gradients of those,
  // into `scale` times the gradients of the scores.
  void (*differentiate)(const glia_scores_t *scores, float *grads, float scale);

  // As `weigh`, for a few queries whose scores are [queries][keys].
  void (*weigh_rows)(const glia_scores_t *scores);

  // The GLIA_MASK_ flags of a part of a mask.
  int (*classify)(glia_matrix_t mask, int64_t rows, int64_t columns);
  // Multiplies row i of float32 `matrix` by factors[i], in whole vectors.
  void (*scale_rows)(glia_matrix_t matrix, const float *factors, int64_t rows, int64_t columns);
  // dots[i] = a[i] . b[i]. Both have a column_stride of 1.
  void (*dot_rows)(float *dots, glia_matrix_t a, glia_matrix_t b, int64_t rows, int64_t columns);
} glia_attention_kernels_t;

GLIA_ISA_DISPATCH(glia_attention_kernels_t, glia_attention_kernels)

#endif
