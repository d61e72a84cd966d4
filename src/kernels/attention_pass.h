// What attention's forward and backward passes share.
//
// Both take a *block* of one head's queries, pack it once, and walk over the keys in *steps*.
// Scores are held as [keys][queries]: the keys are then the operand that the tile reads in place,
// and the softmax of a query runs down one lane.
//
// Queries and keys are also divided into square *cells*. A step covers only those queries of the
// block whose cells see one of its keys, which is how both causality and masks save arithmetic.
#ifndef GLIA_KERNELS_ATTENTION_PASS_H
#define GLIA_KERNELS_ATTENTION_PASS_H

#include "kernels/attention.h"
#include "kernels/attention_softmax.h"

// Hands out a workspace piece by piece. Without one it only measures.
typedef struct glia_carver {
  char *workspace;
  int64_t used;
} glia_carver_t;

void *glia_carve(glia_carver_t *carver, int64_t bytes);
glia_matrix_t glia_carve_matrix(glia_carver_t *carver, int64_t rows, int64_t columns);
glia_panels_t glia_carve_panels(glia_carver_t *carver, int64_t rows, int64_t columns);
glia_query_state_t glia_carve_query_state(glia_carver_t *carver, int64_t queries);

// One worker's view of a pass.
typedef struct glia_pass {
  const glia_attention_t *attention;
  const glia_gemm_kernels_t *gemm;
  const glia_attention_kernels_t *softmax;
  glia_dropout_t dropout;
  int64_t cell, block_queries, step_keys;  // the last two are whole cells

  // Shared: the GLIA_MASK_ flags of each cell. Along what the mask is broadcast, there is one.
  uint8_t *cells;
  int64_t cell_counts[4];

  glia_panels_t queries;  // [depth][queries], scaled
  glia_matrix_t scores;
  glia_query_state_t state;
} glia_pass_t;

typedef struct glia_query_block {
  int64_t batch, head, kv_head;
  int64_t first, count;
} glia_query_block_t;

typedef struct glia_step {
  int64_t first_key, keys;       // no keys when the walk is over
  int64_t first_query, queries;  // counted from the start of the block
  bool adds_mask;
} glia_step_t;

// Takes the shared memory from `carver`. The blocks hold up to `block_floats` of q or of out.
glia_pass_t glia_pass_create(const glia_attention_t *attention, int workers, int64_t block_floats,
                             glia_carver_t *carver);
void glia_pass_carve_scratch(glia_pass_t *pass, glia_carver_t *carver);

// All workers together fill `cells`.
void glia_pass_survey_mask(const glia_pass_t *pass, glia_worker_t *worker);

// One head of `operand`, from row `first` on.
glia_matrix_t glia_head_matrix(const glia_operand_t *operand, int64_t batch, int64_t head,
                               int64_t first);
glia_matrix_t glia_head_mask(const glia_attention_t *attention, int64_t batch, int64_t head);
float *glia_logsumexp_at(const glia_attention_t *attention, int64_t batch, int64_t head,
                         int64_t query);

// Block `index` of a head. `head` counts through the batch.
glia_query_block_t glia_pass_block(const glia_pass_t *pass, int64_t head, int64_t index);

// Packs the block's queries and draws their dropout words.
void glia_pass_begin_block(const glia_pass_t *pass, const glia_query_block_t *block);

// Draws the dropout words of the block's queries into the state, from `slot` on.
void glia_pass_draw_words(const glia_pass_t *pass, const glia_query_block_t *block, int64_t slot);

// Gives the state of queries that have seen no key.
void glia_pass_begin_softmax(const glia_pass_t *pass, int64_t queries);

// The first step at or after `key`, which begins a cell.
glia_step_t glia_pass_step(const glia_pass_t *pass, const glia_query_block_t *block, int64_t key);

// The step's scores, with mask and causality applied. `keys` is float32 and starts at the step.
glia_scores_t glia_pass_scores(const glia_pass_t *pass, const glia_query_block_t *block,
                               const glia_step_t *step, glia_matrix_t keys, glia_prefetch_t *ahead);

// `source` as float32: itself, or its copy in `room`.
glia_matrix_t glia_pass_widened(const glia_pass_t *pass, glia_matrix_t source, glia_matrix_t room,
                                int64_t rows, int64_t columns);

// c = a @ b, or c += a @ b if `accumulates`. Both a and c are float32.
void glia_pass_multiply(const glia_pass_t *pass, glia_matrix_t c, bool accumulates, glia_matrix_t a,
                        glia_panels_t b, const int64_t rows_columns_depth[3],
                        glia_prefetch_t *ahead);

// The part of `panels` from (row, column) on, where `column` begins a panel.
static inline glia_panels_t glia_pass_panels_at(const glia_pass_t *pass, glia_panels_t panels,
                                                int64_t row, int64_t column) {
  panels.data += row * panels.row_stride + column / pass->gemm->panel * panels.panel_stride;
  return panels;
}

// A float32 matrix as the panels that it also is.
static inline glia_panels_t glia_pass_as_panels(const glia_pass_t *pass, glia_matrix_t matrix) {
  return (glia_panels_t){matrix.data, matrix.row_stride, pass->gemm->panel};
}

static inline int64_t glia_pass_tiles(const glia_pass_t *pass, int64_t rows, int64_t columns) {
  const glia_gemm_tile_t *tile = pass->gemm->tiles;
  return glia_ceil_div(rows, tile->rows) * glia_ceil_div(columns, tile->columns);
}

#endif
