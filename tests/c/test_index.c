// Gather and scatter on random shapes and strides, against one loop over the positions.
#include <stdlib.h>

#include "kernels/index.h"
#include "support/arrays.h"

enum { TRIALS = 150, MAX_DIMS = 3 };

typedef enum action { GATHER, SCATTER, ACCUMULATE } action_t;

typedef struct trial {
  glia_indexing_t indexing;
  action_t action;
  int64_t positions;
  void *workspace;
  test_array_t dense, table, indices[GLIA_MAX_INDICES];
} trial_t;

static void work(void *context, glia_worker_t *worker) {
  const trial_t *trial = context;
  if (trial->action == GATHER) {
    glia_gather(&trial->indexing, worker);
  } else {
    glia_scatter(&trial->indexing, trial->action == ACCUMULATE, worker);
  }
}

// Lays out the dimensions in `moving`, mostly densely, and returns the number of elements spanned.
static int64_t lay_out(glia_index_array_t *array, const glia_indexing_t *indexing, unsigned moving,
                       test_rng_t *rng) {
  int64_t span = 1;
  bool reversed = test_integer(rng, 0, 5) == 0;
  for (int k = 0; k < indexing->ndim; k++) {
    int d = reversed ? k : indexing->ndim - 1 - k;
    if (!(moving >> d & 1)) continue;
    array->stride[d] = span + (test_integer(rng, 0, 5) == 0);
    span += array->stride[d] * (indexing->shape[d] - 1);
  }
  return span;
}

// Floats use all their bits, so a sum in another order rounds differently.
static test_array_t values(glia_dtype_t dtype, int64_t count, test_rng_t *rng) {
  return test_array_random(dtype, count, dtype == GLIA_BOOL ? 0 : -200,
                           dtype == GLIA_BOOL ? 1 : 200, rng);
}

static unsigned some_dimensions(int percent, test_rng_t *rng) {
  unsigned chosen = 0;
  for (int d = 0; d < MAX_DIMS; d++)
    chosen |= (unsigned)(test_integer(rng, 1, 100) <= percent) << d;
  return chosen;
}

static trial_t make_trial(int number, test_rng_t *rng) {
  trial_t trial = {.action = (action_t)(number % 3), .positions = 1};
  glia_indexing_t *indexing = &trial.indexing;
  indexing->dtype = (glia_dtype_t)(number % GLIA_DTYPE_COUNT);
  indexing->ndim = number % 16 == 0 ? 0 : (int)test_integer(rng, 1, MAX_DIMS);
  indexing->index_count = number % 4 ? 1 : (int)test_integer(rng, 0, GLIA_MAX_INDICES);
  for (int d = 0; d < indexing->ndim; d++) {
    bool last = d == indexing->ndim - 1,
         long_run = last && trial.positions < 20 && test_bits(rng) % 2;
    indexing->shape[d] = test_integer(rng, 1, long_run ? 900 : last ? 40 : 13);
    trial.positions *= indexing->shape[d];
  }
  // Half of the trials are like an embedding: the table moves along the last dimension, and no
  // index.
  unsigned row = indexing->ndim && test_bits(rng) % 2 ? 1U << (indexing->ndim - 1) : 0;
  unsigned kept = some_dimensions(25, rng) | row;
  int64_t table_span = lay_out(&indexing->table, indexing, kept, rng);
  for (int k = 0; k < indexing->index_count; k++) {
    int64_t size = test_integer(rng, 1, indexing->index_count > 1 ? 2 : 9);
    unsigned moving = some_dimensions(75, rng) & ~row;
    int64_t span = lay_out(&indexing->index[k].values, indexing, moving, rng);
    trial.indices[k] = test_array_random(GLIA_I64, span, 0, (double)size - 1, rng);
    for (int64_t i = test_integer(rng, 0, 9); i < span; i += test_integer(rng, 1, 20)) {
      ((int64_t *)trial.indices[k].data)[i] = (int64_t[]){-1, size, INT64_MIN, INT64_MAX}[i % 4];
    }
    indexing->index[k].values.data = trial.indices[k].data;
    indexing->index[k].size = size;
    indexing->index[k].stride = table_span;
    table_span *= size;
  }
  unsigned moving = trial.action == GATHER || number % 5 ? ~0U : some_dimensions(50, rng);
  trial.dense = values(indexing->dtype, lay_out(&indexing->dense, indexing, moving, rng), rng);
  trial.table = values(indexing->dtype, table_span, rng);
  indexing->dense.data = trial.dense.data;
  indexing->table.data = trial.table.data;
  return trial;
}

static int64_t offset_of(const glia_indexing_t *indexing, const glia_index_array_t *array,
                         int64_t position) {
  int64_t offset = 0;
  for (int d = indexing->ndim - 1; d >= 0; position /= indexing->shape[d--]) {
    offset += position % indexing->shape[d] * array->stride[d];
  }
  return offset;
}

static int64_t partner_of(const glia_indexing_t *indexing, int64_t position) {
  int64_t partner = offset_of(indexing, &indexing->table, position);
  for (int k = 0; k < indexing->index_count; k++) {
    const glia_index_array_t *array = &indexing->index[k].values;
    int64_t value = ((const int64_t *)array->data)[offset_of(indexing, array, position)];
    if (value < 0 || value >= indexing->index[k].size) return -1;
    partner += value * indexing->index[k].stride;
  }
  return partner;
}

static void reference(const trial_t *trial, test_array_t dense, test_array_t table) {
  for (int64_t position = 0; position < trial->positions; position++) {
    int64_t here = offset_of(&trial->indexing, &trial->indexing.dense, position);
    int64_t partner = partner_of(&trial->indexing, position);
    if (trial->action == GATHER) {
      test_set(dense, here, partner < 0 ? 0 : test_get(table, partner));
    } else if (partner >= 0) {
      double before = trial->action == ACCUMULATE ? test_get(table, partner) : 0;
      test_set(table, partner, before + test_get(dense, here));
    }
  }
}

static void expect_same(test_array_t actual, test_array_t expected) {
  for (int64_t i = 0; i < actual.count; i++)
    assert_close(test_get(actual, i), test_get(expected, i), 0);
  test_array_free(actual), test_array_free(expected);
}

static void positions_take_effect_in_order(void **state) {
  (void)state;
  static test_rng_t rng = {1};  // each ISA gets other trials
  for (int number = 0; number < TRIALS; number++) {
    trial_t trial = make_trial(number, &rng);
    test_array_t dense = test_array_copy(trial.dense), table = test_array_copy(trial.table);
    reference(&trial, dense, table);
    int workers = (int)test_integer(&rng, 1, 3);
    if (number % 7 == 0) {
      glia_team_run(workers, work, &trial);
    } else {
      // Last worker first: a partner that two of them shared would get its updates out of order.
      for (int i = workers - 1; i >= 0; i--)
        work(&trial, &(glia_worker_t){.index = i, .count = workers});
    }
    expect_same(trial.dense, dense);
    expect_same(trial.table, table);
    for (int k = 0; k < GLIA_MAX_INDICES; k++) test_array_free(trial.indices[k]);
  }
}

static void add_sums(void *context, glia_worker_t *worker) {
  const trial_t *trial = context;
  glia_scatter_sums(&trial->indexing, trial->workspace, worker);
}

static void each_sum_is_added_once(void **state) {
  (void)state;
  static test_rng_t rng = {2};
  for (int number = GLIA_F32; number < TRIALS * GLIA_DTYPE_COUNT / 2; number += GLIA_DTYPE_COUNT) {
    trial_t trial = make_trial(number, &rng);
    trial.action = ACCUMULATE;
    test_array_t table = test_array_copy(trial.table);
    for (int64_t i = 0; i < table.count; i++) test_set(table, i, 0);
    reference(&trial, trial.dense, table);
    for (int64_t i = 0; i < table.count; i++) {
      test_set(table, i, test_get(table, i) + test_get(trial.table, i));
    }
    trial.workspace = malloc((size_t)glia_scatter_sums_workspace(&trial.indexing));
    glia_team_run((int)test_integer(&rng, 1, 3), add_sums, &trial);
    free(trial.workspace);
    expect_same(trial.table, table);
    test_array_free(trial.dense);
    for (int k = 0; k < GLIA_MAX_INDICES; k++) test_array_free(trial.indices[k]);
  }
}

static void offsets_pass_32_bits(void **state) {
  (void)state;
  enum { WIDTH = 16 };
  int64_t row = (INT64_C(1) << 32) / WIDTH + 1;
  test_array_t table = test_array_sparse(GLIA_F32, (row + 1) * WIDTH);
  for (int64_t width = 1; width <= WIDTH; width += WIDTH - 1) {
    float dense[2 * WIDTH];
    for (int i = 0; i < 2 * WIDTH; i++) dense[i] = (float)i;
    memset(test_at(table, row * WIDTH), 0, WIDTH * sizeof(float));
    trial_t trial = {.indexing = {.dtype = GLIA_F32,
                                  .ndim = 2,
                                  .index_count = 1,
                                  .shape = {2, width},
                                  .dense = {dense, {WIDTH, 1}},
                                  .table = {table.data, {0, 1}},
                                  .index = {{{&row, {0}}, row + 1, WIDTH}}},
                     .action = ACCUMULATE};
    work(&trial, &GLIA_SOLO_WORKER);
    trial.action = GATHER;
    work(&trial, &GLIA_SOLO_WORKER);
    for (int64_t i = 0; i < width; i++) {
      assert_close(test_get(table, row * WIDTH + i), (double)(2 * i + WIDTH), 0);
      assert_close(dense[i], (double)(2 * i + WIDTH), 0);
    }
  }
  test_array_free(table);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(positions_take_effect_in_order),
      cmocka_unit_test(each_sum_is_added_once),
      cmocka_unit_test(offsets_pass_32_bits),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
