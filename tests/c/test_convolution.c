// Convolution and its gradients against plain loops. The operands are small integers, so every sum
// is exact.
#include <string.h>

#include "kernels/convolution.h"
#include "kernels/element.h"
#include "support/floats.h"

enum { X, W, Y, BIAS, OPERANDS };

typedef struct trial {
  glia_convolution_t convolution;
  void *workspace;
  float *values[OPERANDS];  // the inputs, and what is expected of the output
  int output;
} trial_t;

static void work(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  glia_convolution_run(&trial->convolution, trial->workspace, worker);
}

// Adds what one tap of one pixel of y contributes.
static void add_tap(const trial_t *trial, int64_t x_pixel, int64_t tap, int64_t y_pixel) {
  const glia_convolution_t *c = &trial->convolution;
  int64_t filters = c->groups * c->out_channels, taps = c->height.taps * c->width.taps;
  for (int64_t o = 0; o < filters; o++) {
    float *x = trial->values[X] + (x_pixel * c->groups + o / c->out_channels) * c->in_channels;
    float *w = trial->values[W] + (o * taps + tap) * c->in_channels;
    float *y = trial->values[Y] + y_pixel * filters + o;
    for (int64_t i = 0; i < c->in_channels; i++) {
      if (trial->output == Y) *y += x[i] * w[i];
      if (trial->output == X) x[i] += *y * w[i];
      if (trial->output == W) w[i] += *y * x[i];
    }
  }
}

static int64_t input_place(const glia_convolution_axis_t *axis, int64_t position, int64_t tap) {
  int64_t place = position * axis->stride - axis->padding + tap * axis->dilation;
  return place < axis->input ? place : -1;
}

static void add_all_taps(const trial_t *trial) {
  const glia_convolution_axis_t *h = &trial->convolution.height, *w = &trial->convolution.width;
  for (int64_t pixel = 0; pixel < trial->convolution.batch * h->output * w->output; pixel++) {
    int64_t image = pixel / w->output / h->output;
    for (int64_t tap = 0; tap < h->taps * w->taps; tap++) {
      int64_t row = input_place(h, pixel / w->output % h->output, tap / w->taps);
      int64_t column = input_place(w, pixel % w->output, tap % w->taps);
      if (row < 0 || column < 0) continue;
      add_tap(trial, (image * h->input + row) * w->input + column, tap, pixel);
    }
  }
}

static void check(test_rng_t *rng, glia_convolution_t shape, int workers) {
  static const glia_dtype_t types[] = {GLIA_F32, GLIA_F32, GLIA_BF16, GLIA_F16};
  static const int outputs[] = {Y, X, W};
  trial_t trial = {shape, .output = outputs[shape.kind]};
  glia_convolution_t *c = &trial.convolution;
  glia_operand_t *operands[] = {&c->x, &c->w, &c->y, &c->bias};
  int64_t inputs = c->groups * c->in_channels, filters = c->groups * c->out_channels;
  const int64_t counts[] = {c->batch * c->height.input * c->width.input * inputs,
                            filters * c->height.taps * c->width.taps * c->in_channels,
                            c->batch * c->height.output * c->width.output * filters,
                            trial.output == X ? inputs : filters};
  bool biased = trial.output != W && test_integer(rng, 0, 1);
  for (int k = 0; k < BIAS + biased; k++) {
    glia_dtype_t dtype = types[test_integer(rng, 0, GLIA_COUNT(types) - 1)];
    *operands[k] = (glia_operand_t){test_fenced(counts[k] * glia_dtype_size(dtype)), dtype, {0}};
    trial.values[k] = test_fenced(counts[k] * (int64_t)sizeof(float));
    for (int64_t i = 0; i < counts[k]; i++) {
      trial.values[k][i] = k == trial.output ? 0 : (float)test_integer(rng, -3, 3);
      if (k != trial.output) glia_float_set(dtype, operands[k]->data, i, trial.values[k][i]);
    }
  }
  add_all_taps(&trial);
  int64_t bytes = glia_convolution_workspace(c, workers + (int)test_integer(rng, 0, 3) / 3);
  trial.workspace = test_fenced(glia_round_up(bytes, GLIA_CACHE_LINE));
  glia_team_run(workers, work, &trial);
  const glia_operand_t *output = operands[trial.output];
  for (int64_t i = 0; i < counts[trial.output]; i++) {
    float sum = trial.values[trial.output][i] + (biased ? trial.values[BIAS][i % counts[BIAS]] : 0);
    float got = glia_float_get(output->dtype, output->data, i);
    if (got != test_rounded(output->dtype, sum)) {
      fail_msg("kind %d, %d groups of %d to %d, %d workers: element %d is %g, not %g", (int)c->kind,
               (int)c->groups, (int)c->in_channels, (int)c->out_channels, workers, (int)i, got,
               sum);
    }
  }
  test_release_fenced();
}

static void check_each_kind(test_rng_t *rng, glia_convolution_t shape, int workers) {
  for (int kind = GLIA_CONVOLUTION_FORWARD; kind <= GLIA_CONVOLUTION_WEIGHT; kind++) {
    shape.kind = (glia_convolution_kind_t)kind;
    check(rng, shape, workers);
  }
}

// The sizes need not suit one another, as in a graph from a file.
static glia_convolution_axis_t random_axis(test_rng_t *rng) {
  glia_convolution_axis_t axis;
  axis.input = test_integer(rng, 1, 9);
  axis.output = test_integer(rng, 1, 7);
  axis.taps = test_integer(rng, 1, 4);
  axis.stride = test_integer(rng, 1, 4);
  axis.padding = test_integer(rng, 0, 4);
  axis.dilation = glia_max(test_integer(rng, 0, 3), 1);
  return axis;
}

static void any_geometry_matches_plain_loops(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int i = 0; i < 60; i++) {
    glia_convolution_t shape = {.batch = test_integer(&rng, 1, 3)};
    bool depthwise = i % 3 == 0;
    shape.groups = depthwise ? test_integer(&rng, 1, 90) : 1 + i % 2;
    shape.in_channels = depthwise ? 1 : test_integer(&rng, 1, 35);
    shape.out_channels = depthwise ? 1 : test_integer(&rng, 1, 35);
    shape.height = random_axis(&rng);
    shape.width = random_axis(&rng);
    check_each_kind(&rng, shape, i % 4 ? 1 : 3);
  }
}

// Several blocks of columns and of depth, several tasks of rows, and partial sums.
static void large_sizes_match_plain_loops(void **state) {
  (void)state;
  test_rng_t rng = {2};
  const glia_convolution_axis_t small = {3, 3, 3, 1, 1, 1}, large = {70, 70, 2, 1, 1, 1};
  check_each_kind(&rng, (glia_convolution_t){0, 1, 1, 61, 530, small, .width = small}, 2);
  check_each_kind(&rng, (glia_convolution_t){0, 4, 1, 2, 3, large, .width = large}, 1);
  check_each_kind(&rng, (glia_convolution_t){0, 1, 2, 2, 3, large, .width = large}, 4);
}

// Patches are then gathered straight into panels, and a float32 result holds its own sums even with
// a bias.
static void channels_in_whole_panels_match_plain_loops(void **state) {
  (void)state;
  test_rng_t rng = {3};
  const glia_convolution_axis_t plain = {5, 5, 3, 1, 1, 1};
  for (int i = 0; i < 10; i++) {
    glia_convolution_t shape = {0, 2, 1 + i % 2, 64, 16, plain, .width = plain};
    if (i >= 4) shape.width = random_axis(&rng);
    check_each_kind(&rng, shape, 1 + i % 3);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_geometry_matches_plain_loops),
      cmocka_unit_test(large_sizes_match_plain_loops),
      cmocka_unit_test(channels_in_whole_panels_match_plain_loops),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
