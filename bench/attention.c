// Times attention. Only useful arithmetic counts: two products forward and five backward, over the
// scores that causality leaves. Arguments select cases by name.
#include "kernels/attention.h"

#include <math.h>

#include "harness.h"

typedef enum sight { SEES_ALL, CAUSAL, CAUSAL_MASK } sight_t;

typedef struct shape {
  const char *name;
  int64_t batch, heads, kv_heads, queries, keys, depth;
  double dropout;
  sight_t sight;
  glia_dtype_t dtype;
} shape_t;

static const shape_t shapes[] = {
    {"gpt2 2048", 1, 8, 8, 2048, 2048, 128, 0.1, CAUSAL, GLIA_F32},
    {"gpt2 256", 1, 8, 8, 256, 256, 128, 0.1, CAUSAL, GLIA_F32},
    {"mask tensor", 1, 8, 8, 2048, 2048, 128, 0.1, CAUSAL_MASK, GLIA_F32},
    {"encoder 128", 8, 12, 12, 128, 128, 64, 0, SEES_ALL, GLIA_F32},
    {"encoder 512", 2, 12, 12, 512, 512, 64, 0, SEES_ALL, GLIA_F32},
    {"causal 128", 8, 12, 12, 128, 128, 64, 0, CAUSAL, GLIA_F32},
    {"causal 512", 2, 12, 12, 512, 512, 64, 0, CAUSAL, GLIA_F32},
    {"grouped bfloat16", 1, 16, 4, 1024, 1024, 128, 0, CAUSAL, GLIA_BF16},
    {"one key head", 1, 8, 1, 1024, 1024, 64, 0, CAUSAL, GLIA_F32},
    {"tiny heads", 64, 16, 16, 16, 16, 32, 0, SEES_ALL, GLIA_F32},
    {"decode", 1, 32, 8, 1, 2048, 128, 0, SEES_ALL, GLIA_BF16},
};

typedef struct call {
  glia_attention_t attention;
  void *workspace;
} call_t;

static void forward(void *context, glia_worker_t *worker) {
  const call_t *call = context;
  glia_attention_forward(&call->attention, call->workspace, worker);
}

static void backward(void *context, glia_worker_t *worker) {
  const call_t *call = context;
  glia_attention_backward(&call->attention, call->workspace, worker);
}

// Heads side by side in rows of `width` heads, as a projection leaves them.
static glia_operand_t heads(bench_pool_t *pool, const shape_t *shape, int64_t width) {
  int64_t row = width * shape->depth, sequence = shape->keys * row;
  void *data = bench_random(pool, shape->dtype, shape->batch * sequence);
  return (glia_operand_t){data, shape->dtype, {sequence, shape->depth, row, 1}};
}

static void fused_projection(bench_pool_t *pool, const shape_t *shape, glia_operand_t *q,
                             glia_operand_t *k, glia_operand_t *v) {
  int64_t head_bytes = shape->depth * glia_dtype_size(shape->dtype);
  *q = *k = *v = heads(pool, shape, shape->heads + 2 * shape->kv_heads);
  k->data = (char *)q->data + shape->heads * head_bytes;
  v->data = (char *)k->data + shape->kv_heads * head_bytes;
}

static void time_shape(bench_pool_t pool, const shape_t *shape, int threads, double limit) {
  int64_t queries = shape->queries, keys = shape->keys,
          rows = shape->batch * shape->heads * queries;
  call_t call = {.attention = {shape->batch, shape->heads, queries, keys, shape->depth,
                               shape->depth, shape->kv_heads, 1 / sqrt((double)shape->depth),
                               shape->dropout, .causal = shape->sight == CAUSAL}};
  glia_attention_t *a = &call.attention;
  fused_projection(&pool, shape, &a->q, &a->k, &a->v);
  fused_projection(&pool, shape, &a->grad_q, &a->grad_k, &a->grad_v);
  a->out = heads(&pool, shape, shape->heads);
  a->grad_out = heads(&pool, shape, shape->heads);
  a->logsumexp = (glia_operand_t){
      bench_random(&pool, GLIA_F32, rows), GLIA_F32, {shape->heads * queries, queries, 1}};
  if (shape->sight == CAUSAL_MASK) {
    float *mask = bench_random(&pool, GLIA_F32, queries * keys);
    for (int64_t i = 0; i < queries * keys; i++) mask[i] = i % keys > i / keys ? -INFINITY : 0;
    a->mask = (glia_operand_t){mask, GLIA_F32, {0, 0, keys, 1}};
  }
  call.workspace = bench_bytes(&pool, glia_max(glia_attention_forward_workspace(a, threads),
                                               glia_attention_backward_workspace(a, threads)));

  double seen = shape->sight == SEES_ALL ? (double)keys : (double)(keys + 1) / 2;
  double product = 2e-9 * (double)(rows * shape->depth) * seen;
  printf("%-18s %2d x %2d x %4d x %4d x %3d", shape->name, (int)shape->batch, (int)shape->heads,
         (int)queries, (int)keys, (int)shape->depth);
  for (int pass = 0; pass < 2; pass++) {
    double seconds = bench_seconds(threads, pass == 0 ? forward : backward, &call);
    double rate = (pass == 0 ? 2 : 5) * product / seconds;
    printf(" | %9.1f %6.1f %5.1f%%", seconds * 1e6, rate, 100 * rate / limit);
  }
  printf("\n");
}

int main(int argc, char **argv) {
  int threads = bench_set_up();
  double limit = bench_print_limit(threads);
  printf("%46s | %23s | %23s\n", "batch x heads x queries x keys x depth", "forward", "backward");
  bench_pool_t pool = bench_pool();
  for (int i = 0; i < GLIA_COUNT(shapes); i++) {
    if (bench_selected(shapes[i].name, argc, argv)) time_shape(pool, &shapes[i], threads, limit);
  }
  free(pool.start);
  return 0;
}
