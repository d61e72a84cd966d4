#include "kernels/attention_pass.h"

#include <math.h>

#include "base/hash.h"

enum {
  LEAST_CELL = 32,  // a shorter step would spend too much of its time starting and ending tiles
  MOST_BLOCK_QUERIES = 256,
  STEP_KEYS = 128,
};

void *glia_carve(glia_carver_t *carver, int64_t bytes) {
  void *piece = carver->workspace ? carver->workspace + carver->used : NULL;
  carver->used += glia_round_up(bytes, GLIA_CACHE_LINE);
  return piece;
}

glia_matrix_t glia_carve_matrix(glia_carver_t *carver, int64_t rows, int64_t columns) {
  int64_t stride = glia_scratch_stride(columns);
  return glia_matrix_of_floats(glia_carve(carver, rows * stride * (int64_t)sizeof(float)), stride);
}

glia_panels_t glia_carve_panels(glia_carver_t *carver, int64_t rows, int64_t columns) {
  int64_t panel = glia_gemm_kernels()->panel, stride = glia_scratch_stride(rows * panel);
  int64_t floats = glia_ceil_div(columns, panel) * stride;
  return (glia_panels_t){glia_carve(carver, floats * (int64_t)sizeof(float)), panel, stride};
}

glia_query_state_t glia_carve_query_state(glia_carver_t *carver, int64_t queries) {
  int64_t bytes = queries * (int64_t)sizeof(float);
  glia_query_state_t state;
  state.reference = glia_carve(carver, bytes);
  state.total = glia_carve(carver, bytes);
  state.factor = glia_carve(carver, bytes);
  state.pattern = glia_carve(carver, bytes);
  state.multiplier = glia_carve(carver, bytes);
  return state;
}

static glia_dropout_t dropout_of(const glia_attention_t *attention) {
  uint64_t stream = glia_split_mix(glia_split_mix(attention->seed, 0), attention->offset);
  return (glia_dropout_t){
      .active = attention->dropout > 0,
      .threshold = (int32_t)((int64_t)(attention->dropout * 0x1p32) + INT32_MIN),
      .gain = (float)(1 / (1 - attention->dropout)),
      .key_salt = (uint32_t)glia_split_mix(stream, 0),
      .query_salt = glia_split_mix(stream, 1),
  };
}

glia_pass_t glia_pass_create(const glia_attention_t *attention, int workers, int64_t block_floats,
                             glia_carver_t *carver) {
  glia_pass_t pass = {attention, glia_gemm_kernels(), glia_attention_kernels(),
                      .dropout = dropout_of(attention)};
  int64_t cell = glia_max(LEAST_CELL, pass.gemm->panel);
  int64_t query_cells = glia_ceil_div(attention->queries, cell);
  int64_t depth = glia_max(attention->depth, attention->value_depth);
  int64_t most = glia_max(glia_min(block_floats / depth, MOST_BLOCK_QUERIES) / cell, 1);
  // With few heads, smaller blocks give every worker some.
  int64_t wanted =
      workers == 1 ? 1 : glia_ceil_div(2L * workers, attention->batch * attention->heads);
  int64_t blocks = glia_max(glia_ceil_div(query_cells, most), wanted);
  pass.cell = cell;
  pass.block_queries = glia_ceil_div(query_cells, blocks) * cell;
  pass.step_keys = glia_min(STEP_KEYS, glia_round_up(attention->keys, cell));

  const glia_operand_t *mask = attention->table.data ? &attention->table : &attention->mask;
  if (mask->data) {
    const int64_t counts[] = {attention->batch, attention->heads, query_cells,
                              glia_ceil_div(attention->keys, cell)};
    int64_t all = 1;
    for (int i = 0; i < 4; i++) {
      bool is_broadcast = mask->stride[i] == 0 && (i < 2 || mask == &attention->mask);
      pass.cell_counts[i] = is_broadcast ? 1 : counts[i];
      all *= pass.cell_counts[i];
    }
    pass.cells = glia_carve(carver, all);
  }
  return pass;
}

void glia_pass_carve_scratch(glia_pass_t *pass, glia_carver_t *carver) {
  pass->queries = glia_carve_panels(carver, pass->attention->depth, pass->block_queries);
  pass->scores = glia_carve_matrix(carver, pass->step_keys, pass->block_queries);
  pass->state = glia_carve_query_state(carver, pass->block_queries);
}

glia_matrix_t glia_head_matrix(const glia_operand_t *operand, int64_t batch, int64_t head,
                               int64_t first) {
  const int64_t *stride = operand->stride;
  int64_t offset = batch * stride[0] + head * stride[1] + first * stride[2];
  return (glia_matrix_t){(char *)operand->data + offset * glia_dtype_size(operand->dtype),
                         operand->dtype, stride[2], 1};
}

glia_matrix_t glia_head_mask(const glia_attention_t *attention, int64_t batch, int64_t head) {
  glia_matrix_t mask = glia_head_matrix(&attention->mask, batch, head, 0);
  mask.column_stride = attention->mask.stride[3];
  return mask;
}

float *glia_logsumexp_at(const glia_attention_t *attention, int64_t batch, int64_t head,
                         int64_t query) {
  return glia_head_matrix(&attention->logsumexp, batch, head, query).data;
}

// Some queries and keys of one head.
typedef struct patch {
  int64_t batch, head, query, key, queries, keys;
} patch_t;

// The part of `patch` that lies in the same tile as (query, key), from there on.
static patch_t within_tile(patch_t patch, int64_t query, int64_t key) {
  int64_t bottom = glia_min(glia_round_up(query + 1, GLIA_MASK_TILE), patch.query + patch.queries);
  int64_t right = glia_min(glia_round_up(key + 1, GLIA_MASK_TILE), patch.key + patch.keys);
  return (patch_t){patch.batch, patch.head, query, key, bottom - query, right - key};
}

// What is added to a patch that lies within one tile.
static glia_matrix_t tile_values(const glia_attention_t *attention, const patch_t *patch) {
  static float zero = 0, hidden = -INFINITY;
  const int64_t *table = attention->table.data, *at = attention->table.stride;
  int64_t number =
      table[patch->batch * at[0] + patch->head * at[1] + patch->query / GLIA_MASK_TILE * at[2] +
            patch->key / GLIA_MASK_TILE * at[3]];
  if (number < 0 || number >= attention->tile_count) {
    return (glia_matrix_t){number == GLIA_TILE_PLAIN ? &zero : &hidden, GLIA_F32, 0, 0};
  }
  const glia_operand_t *tiles = &attention->tiles;
  glia_matrix_t tile = {
      (char *)tiles->data + number * tiles->stride[0] * glia_dtype_size(tiles->dtype), tiles->dtype,
      tiles->stride[1], tiles->stride[2]};
  return glia_matrix_at(tile, patch->query % GLIA_MASK_TILE, patch->key % GLIA_MASK_TILE);
}

// The mask's values for the part of `patch` from (query, key) on that one matrix holds.
static glia_matrix_t mask_part(const glia_attention_t *attention, const patch_t *patch,
                               int64_t query, int64_t key, patch_t *part) {
  if (!attention->table.data) {
    *part = *patch;
    return glia_matrix_at(glia_head_mask(attention, patch->batch, patch->head), query, key);
  }
  *part = within_tile(*patch, query, key);
  return tile_values(attention, part);
}

static int classify_patch(const glia_pass_t *pass, patch_t patch) {
  int flags = 0;
  patch_t part = patch;
  for (int64_t key = patch.key; key < patch.key + patch.keys; key += part.keys) {
    for (int64_t query = patch.query; query < patch.query + patch.queries; query += part.queries) {
      glia_matrix_t values = mask_part(pass->attention, &patch, query, key, &part);
      flags |= pass->softmax->classify(values, part.queries, part.keys);
    }
  }
  return flags;
}

// Starts the scores, which are [keys][queries], with the mask.
static void pack_patch(const glia_pass_t *pass, patch_t patch) {
  patch_t part = patch;
  for (int64_t key = patch.key; key < patch.key + patch.keys; key += part.keys) {
    for (int64_t query = patch.query; query < patch.query + patch.queries; query += part.queries) {
      glia_matrix_t values = mask_part(pass->attention, &patch, query, key, &part);
      glia_matrix_t scores = glia_matrix_at(pass->scores, key - patch.key, query - patch.query);
      pass->gemm->pack(glia_pass_as_panels(pass, scores), glia_matrix_transposed(values), part.keys,
                       part.queries);
    }
  }
}

void glia_pass_survey_mask(const glia_pass_t *pass, glia_worker_t *worker) {
  if (!pass->cells) return;
  const glia_attention_t *attention = pass->attention;
  const int64_t *counts = pass->cell_counts;
  glia_range_t share = glia_worker_share(worker, counts[0] * counts[1] * counts[2], 1);
  for (int64_t row = share.begin; row < share.end; row++) {
    int64_t query = row % counts[2] * pass->cell, head = row / counts[2];
    for (int64_t column = 0; column < counts[3]; column++) {
      int64_t key = column * pass->cell;
      pass->cells[row * counts[3] + column] =
          (uint8_t)classify_patch(pass, (patch_t){head / counts[1], head % counts[1], query, key,
                                                  glia_min(attention->queries - query, pass->cell),
                                                  glia_min(attention->keys - key, pass->cell)});
    }
  }
  glia_worker_barrier(worker);
}

glia_query_block_t glia_pass_block(const glia_pass_t *pass, int64_t head, int64_t index) {
  const glia_attention_t *attention = pass->attention;
  glia_query_block_t block = {.batch = head / attention->heads,
                              .head = head % attention->heads,
                              .first = index * pass->block_queries};
  block.kv_head = block.head / (attention->heads / attention->kv_heads);
  block.count = glia_min(attention->queries - block.first, pass->block_queries);
  return block;
}

void glia_pass_draw_words(const glia_pass_t *pass, const glia_query_block_t *block, int64_t slot) {
  if (!pass->dropout.active) return;
  const glia_attention_t *attention = pass->attention;
  int64_t row = (block->batch * attention->heads + block->head) * attention->queries + block->first;
  for (int64_t i = 0; i < block->count; i++) {
    uint64_t bits = glia_split_mix(pass->dropout.query_salt, (uint64_t)(row + i));
    pass->state.pattern[slot + i] = (uint32_t)bits;
    pass->state.multiplier[slot + i] = (uint32_t)(bits >> 32) | 1U;
  }
}

void glia_pass_begin_block(const glia_pass_t *pass, const glia_query_block_t *block) {
  const glia_attention_t *attention = pass->attention;
  glia_matrix_t q = glia_head_matrix(&attention->q, block->batch, block->head, block->first);
  pass->gemm->pack(pass->queries, glia_matrix_transposed(q), attention->depth, block->count);
  float scale = (float)attention->scale;
  for (int64_t query = 0; query < block->count; query += pass->gemm->panel) {
    glia_panels_t panel = glia_pass_panels_at(pass, pass->queries, 0, query);
    pass->softmax->scale_rows(glia_matrix_of_floats(panel.data, 0), &scale, 1,
                              attention->depth * panel.row_stride);
  }
  glia_pass_draw_words(pass, block, 0);
}

void glia_pass_begin_softmax(const glia_pass_t *pass, int64_t queries) {
  for (int64_t i = 0; i < glia_round_up(queries, pass->gemm->lanes); i++) {
    pass->state.reference[i] = -INFINITY;
    pass->state.total[i] = 0;
  }
}

static int cell_flags(const glia_pass_t *pass, const glia_query_block_t *block, int64_t query,
                      int64_t key) {
  const int64_t place[] = {block->batch, block->head, query / pass->cell, key / pass->cell};
  int64_t index = 0;
  for (int i = 0; i < 4; i++) {
    index = index * pass->cell_counts[i] + (pass->cell_counts[i] == 1 ? 0 : place[i]);
  }
  return pass->cells[index];
}

// The step of the one cell of keys at `key`. It has no queries if none sees those keys.
static glia_step_t cell_step(const glia_pass_t *pass, const glia_query_block_t *block,
                             int64_t key) {
  int64_t begin = pass->attention->causal ? glia_max(key - block->first, 0) : 0;
  int64_t end = block->count;
  bool adds = false;
  if (pass->cells) {
    while (begin < end && !(cell_flags(pass, block, block->first + begin, key) & GLIA_MASK_SHOWS)) {
      begin += pass->cell;
    }
    end = begin;
    int seen = 0;
    for (int64_t query = begin; query < block->count; query += pass->cell) {
      int flags = cell_flags(pass, block, block->first + query, key);
      seen |= flags;
      if (flags & GLIA_MASK_SHOWS) {
        end = glia_min(query + pass->cell, block->count);
        adds = seen & GLIA_MASK_ADDS;
      }
    }
  }
  return (glia_step_t){key, glia_min(pass->attention->keys - key, pass->cell), begin,
                       glia_max(end - begin, 0), adds};
}

glia_step_t glia_pass_step(const glia_pass_t *pass, const glia_query_block_t *block, int64_t key) {
  int64_t end = pass->attention->keys;
  if (pass->attention->causal) end = glia_min(end, block->first + block->count);
  glia_step_t step = {0};
  for (; key < end && step.queries == 0; key += pass->cell) step = cell_step(pass, block, key);
  if (step.queries == 0) return (glia_step_t){0};
  for (; key < end && step.keys < pass->step_keys; key += pass->cell) {
    glia_step_t more = cell_step(pass, block, key);
    if (more.first_query != step.first_query || more.queries != step.queries ||
        more.adds_mask != step.adds_mask) {
      break;
    }
    step.keys += more.keys;
  }
  return step;
}

glia_matrix_t glia_pass_widened(const glia_pass_t *pass, glia_matrix_t source, glia_matrix_t room,
                                int64_t rows, int64_t columns) {
  if (source.dtype == GLIA_F32) return source;
  pass->gemm->pack(glia_pass_as_panels(pass, room), source, rows, columns);
  return room;
}

void glia_pass_multiply(const glia_pass_t *pass, glia_matrix_t c, bool accumulates, glia_matrix_t a,
                        glia_panels_t b, const int64_t rows_columns_depth[3],
                        glia_prefetch_t *ahead) {
  // c is scratch memory, with room for whole vectors.
  int64_t lanes = pass->gemm->lanes;
  pass->gemm->tiles->multiply(&(glia_block_product_t){
      .rows = rows_columns_depth[0],
      .columns = (rows_columns_depth[1] + lanes - 1) & -lanes,
      .depth = rows_columns_depth[2],
      .a = a.data,
      .a_row_stride = a.row_stride,
      .a_depth_stride = a.column_stride,
      .b = b,
      .c = c.data,
      .c_stride = c.row_stride,
      .initial = accumulates ? c.data : NULL,
      .initial_stride = c.row_stride,
      .ahead = ahead,
      .ahead_count = ahead != NULL,
  });
}

glia_scores_t glia_pass_scores(const glia_pass_t *pass, const glia_query_block_t *block,
                               const glia_step_t *step, glia_matrix_t keys,
                               glia_prefetch_t *ahead) {
  const glia_attention_t *attention = pass->attention;
  int64_t skip = step->first_query, query = block->first + skip;
  if (step->adds_mask) {
    pack_patch(pass, (patch_t){block->batch, block->head, query, step->first_key, step->queries,
                               step->keys});
  }
  glia_pass_multiply(pass, pass->scores, step->adds_mask, keys,
                     glia_pass_panels_at(pass, pass->queries, 0, skip),
                     (int64_t[]){step->keys, step->queries, attention->depth}, ahead);
  const glia_query_state_t *state = &pass->state;
  glia_scores_t scores = {
      .data = pass->scores.data,
      .stride = pass->scores.row_stride,
      .keys = step->keys,
      .queries = step->queries,
      .first_key = step->first_key,
      .state = {state->reference + skip, state->total + skip, state->factor + skip,
                state->pattern + skip, state->multiplier + skip},
      .dropout = &pass->dropout,
  };
  if (attention->causal) pass->softmax->hide_future(&scores, step->first_key - query);
  return scores;
}
