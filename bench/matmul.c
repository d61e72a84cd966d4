// Times the matrix product on the shapes of linear layers. Arguments select cases by name.
#include "kernels/matmul.h"

#include "harness.h"

// y[tokens, outputs] = x[tokens, inputs] @ w^T + bias
typedef struct layer {
  const char *name;
  int64_t batch, tokens, inputs, outputs;
  glia_dtype_t dtype;
} layer_t;

static const layer_t layers[] = {
    {"long projection", 1, 2048, 1024, 1024, GLIA_F32},
    {"long qkv", 1, 2048, 1024, 3072, GLIA_F32},
    {"long up", 1, 2048, 1024, 4096, GLIA_F32},
    {"long down", 1, 2048, 4096, 1024, GLIA_F32},
    {"vocabulary 2048", 1, 2048, 1024, 50257, GLIA_F32},
    {"vocabulary 256", 1, 256, 1024, 50257, GLIA_F32},
    {"short projection", 1, 256, 1024, 1024, GLIA_F32},
    {"short up", 1, 256, 1024, 4096, GLIA_F32},
    {"short down", 1, 256, 4096, 1024, GLIA_F32},
    {"bfloat16 2048", 1, 2048, 1024, 4096, GLIA_BF16},
    {"bfloat16 256", 1, 256, 1024, 4096, GLIA_BF16},
    {"lora a", 1, 512, 1024, 16, GLIA_F32},
    {"lora b", 1, 512, 16, 1024, GLIA_F32},
    {"classifier hidden", 1, 32, 784, 128, GLIA_F32},
    {"classifier last", 1, 32, 128, 10, GLIA_F32},
    {"decode 1", 1, 1, 4096, 8192, GLIA_F32},
    {"decode 1 bf16", 1, 1, 4096, 8192, GLIA_BF16},
    {"decode 4 bf16", 1, 4, 4096, 8192, GLIA_BF16},
    {"decode 8", 1, 8, 4096, 8192, GLIA_F32},
    {"decode 16", 1, 16, 4096, 8192, GLIA_F32},
    {"narrow", 1, 100000, 24, 24, GLIA_F32},
    {"batch of 128 x 64", 96, 128, 64, 128, GLIA_F32},
    {"batch of 8 x 8", 10000, 8, 8, 8, GLIA_F32},
};

typedef struct call {
  glia_matmul_t product;
  void *workspace;
} call_t;

static void run(void *context, glia_worker_t *worker) {
  const call_t *call = context;
  glia_matmul_run(&call->product, call->workspace, worker);
}

static glia_operand_t matrices(bench_pool_t *pool, const layer_t *layer, int64_t rows,
                               int64_t columns) {
  void *data = bench_random(pool, layer->dtype, layer->batch * rows * columns);
  return (glia_operand_t){data, layer->dtype, {rows * columns, columns, 1}};
}

static glia_operand_t transposed(glia_operand_t operand) {
  const int64_t *stride = operand.stride;
  return (glia_operand_t){operand.data, operand.dtype, {stride[0], stride[2], stride[1]}};
}

static void time_layer(bench_pool_t pool, const layer_t *layer, int threads, double limit) {
  int64_t batch = layer->batch, tokens = layer->tokens;
  int64_t inputs = layer->inputs, outputs = layer->outputs;
  glia_operand_t x = matrices(&pool, layer, tokens, inputs);
  glia_operand_t w = matrices(&pool, layer, outputs, inputs);
  glia_operand_t y = matrices(&pool, layer, tokens, outputs);
  glia_operand_t bias = matrices(&pool, layer, 1, outputs);
  bias.stride[1] = 0;
  const glia_matmul_t products[] = {
      {batch, tokens, outputs, inputs, y, x, transposed(w), .bias = bias},
      {batch, tokens, inputs, outputs, x, y, .b = w},
      {batch, outputs, inputs, tokens, w, transposed(y), .b = x},
  };
  printf("%-18s %6d x %4d x %5d", layer->name, (int)tokens, (int)inputs, (int)outputs);
  for (int i = 0; i < GLIA_COUNT(products); i++) {
    call_t call = {products[i], bench_bytes(&pool, glia_matmul_workspace(&products[i], threads))};
    double seconds = bench_seconds(threads, run, &call);
    double rate = 2e-9 * (double)(batch * tokens * inputs * outputs) / seconds;
    printf(" | %9.1f %6.1f %5.1f%%", seconds * 1e6, rate, 100 * rate / limit);
  }
  printf("\n");
}

int main(int argc, char **argv) {
  int threads = bench_set_up();
  double limit = bench_print_limit(threads);
  printf("%-14s %25s | %23s | %23s | %23s\n", "layer", "tokens x inputs x outputs", "forward",
         "input gradient", "weight gradient");
  bench_pool_t pool = bench_pool();
  for (int i = 0; i < GLIA_COUNT(layers); i++) {
    if (bench_selected(layers[i].name, argc, argv)) time_layer(pool, &layers[i], threads, limit);
  }
  free(pool.start);
  return 0;
}
