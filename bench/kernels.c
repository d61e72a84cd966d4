// Times the kernels other than matmul and attention, and prints the best of a few repeats.
//
//   bench_kernels [threads [isa]]
//
// Primitives run on one thread over a tile in the first-level cache. The other kernels run on the
// team, mostly over arrays too large for any cache; GB/s counts what must be read and written.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "base/isa.h"
#include "kernels/adamw.h"
#include "kernels/index.h"
#include "kernels/primitives.h"
#include "kernels/rows.h"
#include "kernels/scan.h"

enum { REPEATS = 5, TILE = 512, CALLS = 500, LARGE = 1 << 24, ARRAYS = 4, HUGE_PAGE = 1 << 21 };

static float *arrays[ARRAYS];  // each of LARGE values in [0, 1)
static float statistics[3][1 << 17];
static int64_t targets[1 << 16];
static void *workspace;
static int threads = 1;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double best_seconds(int workers, glia_team_fn *fn, void *context) {
  double best = 1e9;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    double start = now();
    glia_team_run(workers, fn, context);
    double elapsed = now() - start;
    best = elapsed < best ? elapsed : best;
  }
  return best;
}

static _Alignas(GLIA_CACHE_LINE) union {
  float real[2 * TILE + 32];  // padded, so that the tiles differ in their low address bits
  int64_t integer[TILE];
} tiles[4];

typedef struct call {
  glia_function_fn *function;
  glia_fold_fn *fold;
  glia_load_fn *load;
  glia_store_fn *store;
  glia_tile_layout_t layout;
} call_t;

static void call_primitive(void *context, glia_worker_t *worker) {
  (void)worker;
  const call_t *call = context;
  for (int i = 0; i < CALLS; i++) {
    if (call->function) call->function(&tiles[3], &tiles[0], &tiles[1], &tiles[2], TILE);
    if (call->fold) call->fold(&tiles[3], &tiles[0], TILE);
    if (call->load) call->load(&tiles[3], arrays[0], &call->layout);
    if (call->store) call->store(arrays[3], &tiles[0], &call->layout);
  }
}

static void report_primitive(const char *name, glia_dtype_t dtype, call_t call) {
  for (int i = 0; i < 2 * TILE; i++) {
    for (int k = 0; k < 3; k++) tiles[k].real[i] = 4 * arrays[k][i];
  }
  for (int i = 0; glia_dtype_lane(dtype) == GLIA_I64 && i < TILE; i++) {
    tiles[0].integer[i] = i, tiles[1].integer[i] = 7, tiles[2].integer[i] = 1;
  }
  int64_t count = call.layout.rows ? call.layout.rows * call.layout.columns : TILE;
  double seconds = best_seconds(1, call_primitive, &call) / (double)(CALLS * count);
  printf("%-36s %-9s %7.3f ns/element\n", name, glia_dtype_name(dtype), seconds * 1e9);
}

static void bench_primitives(void) {
  const glia_primitives_t *primitives = glia_primitives();
  for (glia_dtype_t lane = GLIA_F32; lane <= GLIA_I64; lane += GLIA_I64 - GLIA_F32) {
    for (int id = 0; id < GLIA_FN_COUNT; id++) {
      call_t call = {.function = primitives->function[id][lane]};
      if (call.function) report_primitive(glia_functions[id].name, lane, call);
    }
  }
  report_primitive("fold add", GLIA_F32, (call_t){.fold = primitives->fold[GLIA_FN_ADD][GLIA_F32]});
  report_primitive("fold max", GLIA_F32, (call_t){.fold = primitives->fold[GLIA_FN_MAX][GLIA_F32]});
  for (int from = 0; from < GLIA_LANE_COUNT; from++) {
    call_t call = {.function = primitives->cast[from][from == GLIA_F32 ? GLIA_BF16 : GLIA_F32]};
    report_primitive(from == GLIA_F32 ? "cast to bfloat16" : "cast to float32", (glia_dtype_t)from,
                     call);
  }
  static const glia_tile_layout_t layouts[] = {{1, 512, 0, 1}, {8, 64, 200, 1},  {51, 10, 12, 1},
                                               {128, 4, 6, 1}, {8, 64, 1, 0},    {51, 10, 1, 0},
                                               {51, 10, 0, 1}, {32, 32, 1, 784}, {1, 512, 0, 2}};
  for (int k = 0; k < 2 * GLIA_COUNT(layouts); k++) {
    glia_dtype_t dtype = k < GLIA_COUNT(layouts) ? GLIA_F32 : GLIA_BF16;
    glia_tile_layout_t layout = layouts[k % GLIA_COUNT(layouts)];
    char name[96];
    int verb = snprintf(name, sizeof name, "store");
    (void)snprintf(name + verb, sizeof name - (size_t)verb, " %ld x %ld, strides %ld, %ld",
                   layout.rows, layout.columns, layout.row_stride, layout.column_stride);
    if (layout.column_stride && (layout.row_stride || layout.rows == 1)) {
      report_primitive(name, dtype, (call_t){.store = primitives->store[dtype], .layout = layout});
    }
    memcpy(name, "load ", (size_t)verb);
    report_primitive(name, dtype, (call_t){.load = primitives->load[dtype], .layout = layout});
  }
}

typedef struct job job_t;
struct job {
  void (*run)(const job_t *job, glia_worker_t *worker);
  bool variant;  // the backward pass, unless a kernel says otherwise
  glia_dtype_t dtype;
  int64_t rows, width;
};

static glia_operand_t matrix(const job_t *job, int array) {
  return (glia_operand_t){arrays[array], job->dtype, {job->width, 1, 1}};
}

static glia_operand_t vector(int statistic) {
  return (glia_operand_t){statistics[statistic], GLIA_F32, {1}};
}

static void copy(const job_t *job, glia_worker_t *worker) {
  int64_t bytes = job->rows * job->width * glia_dtype_size(job->dtype);
  glia_range_t part = glia_worker_share(worker, bytes, GLIA_CACHE_LINE);
  memcpy((char *)arrays[3] + part.begin, (char *)arrays[0] + part.begin,
         (size_t)(part.end - part.begin));
}

static void layer_norm(const job_t *job, glia_worker_t *worker) {
  glia_operand_t parameter = {arrays[1], job->dtype, {1}};
  glia_norm_t norm = {.rows = job->rows, .width = job->width, .eps = 1e-5};
  norm.x = matrix(job, 0), norm.grad_y = matrix(job, 1), norm.y = norm.grad_x = matrix(job, 3);
  norm.weight = norm.bias = parameter;
  norm.mean = vector(0), norm.rstd = vector(1), norm.grad_weight = vector(2);
  (job->variant ? glia_norm_backward : glia_norm_forward)(&norm, workspace, worker);
}

// The variant is log-softmax.
static void softmax(const job_t *job, glia_worker_t *worker) {
  glia_softmax_t forward = {.rows = job->rows, .width = job->width};
  forward.kind = job->variant ? GLIA_SOFTMAX_LOG : GLIA_SOFTMAX_PLAIN;
  forward.x = matrix(job, 0), forward.y = matrix(job, 3);
  glia_softmax_forward(&forward, workspace, worker);
}

static void softmax_backward(const job_t *job, glia_worker_t *worker) {
  glia_softmax_t backward = {.rows = job->rows, .width = job->width};
  backward.y = matrix(job, 0), backward.grad_y = matrix(job, 1), backward.grad_x = matrix(job, 3);
  glia_softmax_backward(&backward, workspace, worker);
}

static void cross_entropy(const job_t *job, glia_worker_t *worker) {
  glia_cross_entropy_t loss = {.rows = job->rows, .width = job->width};
  loss.x = matrix(job, 0), loss.grad_x = matrix(job, 3), loss.picked = loss.grad_picked = vector(0);
  loss.target = (glia_operand_t){targets, GLIA_I64, {1}};
  loss.normalizer = (glia_operand_t){statistics[2], GLIA_F32, {2, 1}};
  (job->variant ? glia_cross_entropy_backward : glia_cross_entropy_forward)(&loss, worker);
}

static void embedding(const job_t *job, glia_worker_t *worker) {
  glia_indexing_t indexing = {
      .dtype = job->dtype,
      .ndim = 2,
      .index_count = 1,
      .shape = {job->rows, job->width},
      .dense = {arrays[3], {job->width, 1}},
      .table = {arrays[2], {0, 1}},
      .index = {{.values = {targets, {1, 0}}, .size = job->rows, .stride = job->width}}};
  if (job->variant) {
    glia_scatter(&indexing, true, worker);
  } else {
    glia_gather(&indexing, worker);
  }
}

static void cumsum(const job_t *job, glia_worker_t *worker) {
  glia_cumsum(&(glia_scan_t){job->rows, job->width, 1, matrix(job, 0), matrix(job, 3)}, worker);
}

static void argmax(const job_t *job, glia_worker_t *worker) {
  glia_operand_t places = {arrays[3], GLIA_I64, {1}};
  glia_arg_extreme(&(glia_scan_t){job->rows, job->width, 1, matrix(job, 0), places}, true, worker);
}

static void adamw(const job_t *job, glia_worker_t *worker) {
  glia_adamw_t update = {.count = job->rows * job->width,
                         .dtype = job->dtype,
                         .param = arrays[3],
                         .mean = arrays[2],
                         .square = arrays[1],
                         .grad = arrays[0],
                         .grad_scale = 1,
                         .mean_weight = 0.1F,
                         .square_decay = 0.999F,
                         .square_weight = 0.001F,
                         .param_decay = 0.99F,
                         .step = -0.001F,
                         .correction = 0.5F,
                         .eps = 1e-8F};
  glia_adamw_run(&update, worker);
}

static const struct {
  const char *name;
  void (*run)(const job_t *job, glia_worker_t *worker);
  bool variant;
  int passes;  // reads and writes of a whole matrix
} kernels[] = {
    {"memcpy", copy, false, 2},
    {"layer_norm", layer_norm, false, 2},
    {"layer_norm_backward", layer_norm, true, 3},
    {"softmax", softmax, false, 2},
    {"log_softmax", softmax, true, 2},
    {"softmax_backward", softmax_backward, false, 3},
    {"cross_entropy", cross_entropy, false, 1},
    {"cross_entropy_backward", cross_entropy, true, 2},
    {"embedding", embedding, false, 2},
    {"embedding_backward", embedding, true, 3},
    {"cumsum", cumsum, false, 2},
    {"argmax", argmax, false, 1},
    {"adamw", adamw, false, 7},
};

static void run_kernel(void *context, glia_worker_t *worker) {
  const job_t *job = context;
  job->run(job, worker);
}

static void fill_arrays(glia_dtype_t dtype) {
  uint32_t state = 1;
  for (int k = 0; k < ARRAYS; k++) {
    for (int64_t i = 0; i < LARGE; i++) {
      state = state * 1664525U + 1013904223U;
      float value = (float)(state >> 8) * 0x1p-24F;
      if (dtype == GLIA_F32) {
        arrays[k][i] = value;
      } else {
        ((uint16_t *)arrays[k])[i] = glia_f32_to_bf16(value);
      }
    }
  }
}

static void bench_kernels(glia_dtype_t dtype, int64_t rows, int64_t width) {
  fill_arrays(dtype);
  for (int64_t i = 0; i < rows; i++) targets[i] = i * 7919 % rows;
  for (int kernel = 0; kernel < GLIA_COUNT(kernels); kernel++) {
    job_t job = {kernels[kernel].run, kernels[kernel].variant, dtype, rows, width};
    double each = best_seconds(threads, run_kernel, &job) * 1e9 / (double)(rows * width);
    printf("%-22s %5ld x %-5ld %-9s %7.3f ns/element %6.1f GB/s\n", kernels[kernel].name, rows,
           width, glia_dtype_name(dtype), each,
           (double)(kernels[kernel].passes * glia_dtype_size(dtype)) / each);
  }
}

int main(int argc, char **argv) {
  if (argc > 1) threads = (int)glia_max(1, glia_min(strtol(argv[1], NULL, 10), GLIA_MAX_THREADS));
  if (argc > 2 && glia_isa_select(argv[2]) != GLIA_OK) {
    glia_warn("%s", glia_message());
    return 1;
  }
  enum { VOCABULARY = 50257 };
  const size_t bytes = LARGE * sizeof(float) + HUGE_PAGE;
  int64_t scratch =
      glia_norm_workspace(&(glia_norm_t){.rows = threads, .width = VOCABULARY}, threads);
  size_t total = ARRAYS * bytes + (size_t)glia_round_up(scratch, HUGE_PAGE);
  char *memory = aligned_alloc(HUGE_PAGE, total);
  if (!memory) {
    glia_warn("out of memory");
    return 1;
  }
  madvise(memory, total, MADV_HUGEPAGE);  // as the runtime's memory is
  for (int k = 0; k < ARRAYS; k++) arrays[k] = (float *)(memory + (size_t)k * bytes);
  workspace = memory + ARRAYS * bytes;

  printf("ISA %s, %d threads\n", glia_isa_name(glia_isa()), threads);
  fill_arrays(GLIA_F32);
  bench_primitives();
  bench_kernels(GLIA_F32, LARGE / 768, 768);
  bench_kernels(GLIA_BF16, LARGE / 768, 768);
  bench_kernels(GLIA_F32, LARGE / VOCABULARY, VOCABULARY);
  bench_kernels(GLIA_F32, 4096, 10);
  free(memory);
  return 0;
}
