// Trains a two-layer network to tell whether a point lies inside a circle, in C alone. The whole
// step (forward, backward and the update) is built as one graph, compiled once and run many times.
//
//   cc train.c $(pkg-config --cflags --libs glia) -o train && ./train
#include <glia/glia.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 128, FEATURES = 2, HIDDEN = 32, CLASSES = 2, STEPS = 400 };

typedef struct layer {
  glia_tensor_t weight, bias;  // [inputs, outputs] and [outputs]
} layer_t;

static void check(glia_status_t status) {
  if (status == GLIA_OK) return;
  (void)fprintf(stderr, "train: %s\n", glia_last_error());
  exit(1);
}

#define T(value) {GLIA_ARG_TENSOR, .tensor = (value)}
#define INT(value) {GLIA_ARG_INT, .integer = (value)}
#define REAL(value) {GLIA_ARG_REAL, .real = (value)}
#define TYPE(value) {GLIA_ARG_TYPE, .type = (value)}
#define DIM(value) {GLIA_ARG_INTS, .integers = (int64_t[]){value}, .count = 1}
#define NONE {.kind = GLIA_ARG_NONE}
#define ARGS(...) \
  (glia_arg_t[]){__VA_ARGS__}, sizeof((glia_arg_t[]){__VA_ARGS__}) / sizeof(glia_arg_t)

// Calls an operator that gives one tensor.
static glia_tensor_t op(const char *name, const glia_arg_t *args, size_t count) {
  glia_tensor_t result;
  check(glia_operator_call(name, args, count, &result, 1));
  return result;
}

static glia_tensor_t zeros(glia_type_t type, int rank, const int64_t *shape) {
  glia_tensor_t tensor;
  check(glia_tensor_create(type, rank, shape, &tensor));
  return tensor;
}

static glia_tensor_t transposed(glia_tensor_t matrix) {
  glia_tensor_info_t from;
  check(glia_tensor_describe(matrix, &from));
  glia_tensor_info_t to = {from.type,
                           2,
                           {from.shape[1], from.shape[0]},
                           {from.strides[1], from.strides[0]},
                           from.offset};
  glia_tensor_t view;
  check(glia_tensor_view(matrix, &to, &view));
  return view;
}

static layer_t make_layer(int64_t inputs, int64_t outputs) {
  layer_t layer = {zeros(GLIA_TYPE_FLOAT32, 2, (int64_t[]){inputs, outputs}),
                   zeros(GLIA_TYPE_FLOAT32, 1, &outputs)};
  check(glia_operator_call("normal_", ARGS(T(layer.weight), REAL(0), REAL(0.5)), NULL, 0));
  return layer;
}

// One step of gradient descent, for a layer that read `x` and whose output has the gradient `grad`.
static void update(layer_t layer, glia_tensor_t x, glia_tensor_t grad) {
  const double rate = 0.5;
  glia_tensor_t grad_weight = op("mm", ARGS(T(transposed(x)), T(grad)));
  glia_tensor_t grad_bias = op("sum.dim_IntList", ARGS(T(grad), DIM(0)));
  check(glia_operator_call("sub_.Tensor", ARGS(T(layer.weight), T(grad_weight), REAL(rate)), NULL,
                           0));
  check(glia_operator_call("sub_.Tensor", ARGS(T(layer.bias), T(grad_bias), REAL(rate)), NULL, 0));
}

// The tensors that are made in here need no freeing. The layers' become part of the graph.
static glia_status_t build_step(void *context, const glia_tensor_t *inputs,
                                glia_tensor_t *outputs) {
  enum { MEAN = 1, IGNORED = -100 };
  const layer_t *layers = context;
  glia_tensor_t points = inputs[0], labels = inputs[1], loss[2];

  glia_tensor_t hidden = op("addmm", ARGS(T(layers[0].bias), T(points), T(layers[0].weight)));
  hidden = op("relu", ARGS(T(hidden)));
  glia_tensor_t logits = op("addmm", ARGS(T(layers[1].bias), T(hidden), T(layers[1].weight)));
  glia_tensor_t scores = op("_log_softmax", ARGS(T(logits), INT(1), INT(0)));
  check(glia_operator_call("nll_loss_forward",
                           ARGS(T(scores), T(labels), NONE, INT(MEAN), INT(IGNORED)), loss, 2));

  glia_tensor_t grad = op("add.Scalar", ARGS(T(zeros(GLIA_TYPE_FLOAT32, 0, NULL)), REAL(1)));
  grad = op("nll_loss_backward",
            ARGS(T(grad), T(scores), T(labels), NONE, INT(MEAN), INT(IGNORED), T(loss[1])));
  grad =
      op("_log_softmax_backward_data", ARGS(T(grad), T(scores), INT(1), TYPE(GLIA_TYPE_FLOAT32)));
  glia_tensor_t grad_hidden = op("mm", ARGS(T(grad), T(transposed(layers[1].weight))));
  grad_hidden = op("threshold_backward", ARGS(T(grad_hidden), T(hidden), INT(0)));
  update(layers[1], hidden, grad);
  update(layers[0], points, grad_hidden);

  outputs[0] = loss[0];
  return GLIA_OK;
}

static void write_batch(glia_tensor_t points, glia_tensor_t labels) {
  static uint32_t state = 1;
  float xy[BATCH][FEATURES];
  int64_t inside[BATCH];
  for (int i = 0; i < BATCH; i++) {
    for (int j = 0; j < FEATURES; j++) {
      state = state * 1664525 + 1013904223;
      xy[i][j] = (float)(state >> 8) / (1 << 23) - 1;
    }
    inside[i] = xy[i][0] * xy[i][0] + xy[i][1] * xy[i][1] < 0.6F;
  }
  check(glia_tensor_write(points, xy, sizeof xy));
  check(glia_tensor_write(labels, inside, sizeof inside));
}

int main(void) {
  check(glia_seed(1));
  layer_t layers[2];
  layers[0] = make_layer(FEATURES, HIDDEN);
  layers[1] = make_layer(HIDDEN, CLASSES);
  glia_tensor_t batch[] = {zeros(GLIA_TYPE_FLOAT32, 2, (int64_t[]){BATCH, FEATURES}),
                           zeros(GLIA_TYPE_INT64, 1, (int64_t[]){BATCH})};
  glia_compiled_t step;
  check(glia_compiled_create(build_step, layers, batch, 2, 1, &step));

  float value = 0;
  for (int i = 0; i <= STEPS; i++) {
    glia_tensor_t loss;
    write_batch(batch[0], batch[1]);
    check(glia_compiled_run(step, batch, 2, &loss, 1));
    check(glia_tensor_read(loss, &value, sizeof value));
    check(glia_tensor_free(loss));
    if (i % 100 == 0) printf("step %3d  loss %.4f\n", i, value);
  }

  check(glia_compiled_free(step));
  for (int i = 0; i < 2; i++) {
    check(glia_tensor_free(layers[i].weight));
    check(glia_tensor_free(layers[i].bias));
    check(glia_tensor_free(batch[i]));
  }
  return value < 0.15F ? 0 : 1;
}
