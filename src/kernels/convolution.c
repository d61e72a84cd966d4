// Convolution as implicit matrix products with the patch matrix (patches.h):
//
//   y = patches(x) @ w^T        w = y^T @ patches(x)        x = patches(y) @ w, phase by phase
//
// A *phase* is the pixels of x that leave the same remainders by the strides. They meet the same
// taps, so each phase is a plain sweep over y that multiplies no zeros and adds to no pixel twice.
// Groups of one channel would waste the tile, and have loops of their own.
#include "kernels/convolution.h"

#include <string.h>

#include "kernels/element.h"
#include "kernels/implicit_product.h"

// A sweep with its weights.
typedef struct pass {
  glia_sweep_t sweep;
  glia_matrix_t weight;  // [source channel, target channel], of the first tap of the first group
  int64_t tap_stride, group_stride;
} pass_t;

static glia_sweep_axis_t forward_axis(const glia_convolution_axis_t *axis) {
  return (glia_sweep_axis_t){.positions = axis->output,
                             .taps = axis->taps,
                             .source = {-axis->padding, axis->stride, axis->input},
                             .spacing = axis->dilation,
                             .weight = {0, 1, axis->taps},
                             .target = {0, 1, axis->output}};
}

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
  while (b != 0) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// The taps go backward, so that the pixels of y that they meet go forward.
static glia_sweep_axis_t phase_axis(const glia_convolution_axis_t *axis, int64_t phase) {
  int64_t shared = greatest_common_divisor(axis->stride, axis->dilation);
  int64_t period = axis->stride / shared, last = axis->taps - 1;
  while (last >= 0 && (phase + axis->padding - last * axis->dilation) % axis->stride != 0) last--;
  return (glia_sweep_axis_t){
      .positions = glia_ceil_div(axis->input - phase, axis->stride),
      .taps = last < 0 ? 0 : last / period + 1,
      .source = {(phase + axis->padding - last * axis->dilation) / axis->stride, 1, axis->output},
      .spacing = axis->dilation / shared,
      .weight = {last, -period, axis->taps},
      .target = {phase, axis->stride, axis->input}};
}

static glia_matrix_t rows_of(const glia_operand_t *operand, int64_t length) {
  return (glia_matrix_t){operand->data, operand->dtype, length, 1};
}

static int64_t tap_count(const glia_convolution_t *c) {
  return c->height.taps * c->width.taps;
}

static pass_t forward_pass(const glia_convolution_t *c) {
  int64_t filter = tap_count(c) * c->in_channels;
  return (pass_t){{c->batch, c->groups, c->in_channels, c->out_channels, forward_axis(&c->height),
                   forward_axis(&c->width), rows_of(&c->x, c->groups * c->in_channels),
                   rows_of(&c->y, c->groups * c->out_channels), rows_of(&c->bias, 0)},
                  glia_matrix_transposed(rows_of(&c->w, filter)),
                  c->in_channels,
                  c->out_channels * filter};
}

static pass_t phase_pass(const glia_convolution_t *c, int64_t row, int64_t column) {
  pass_t forward = forward_pass(c), pass = forward;
  pass.sweep.source_channels = c->out_channels;
  pass.sweep.target_channels = c->in_channels;
  pass.sweep.height = phase_axis(&c->height, row);
  pass.sweep.width = phase_axis(&c->width, column);
  pass.sweep.source = forward.sweep.target;
  pass.sweep.target = forward.sweep.source;
  pass.weight = glia_matrix_transposed(forward.weight);
  return pass;
}

static int64_t line_count(const glia_sweep_t *sweep) {
  return sweep->batch * sweep->height.positions;
}

// ---- target = patches @ weights ----

static void gather_patches(const void *context, glia_panels_t target, glia_rectangle_t part) {
  const pass_t *pass = context;
  glia_patch_kernels()->gather(target, &pass->sweep, part.batch, part.rows, part.columns);
}

static glia_matrix_t weights_at(const pass_t *pass, int64_t group, int64_t tap) {
  const glia_sweep_axis_t *height = &pass->sweep.height, *width = &pass->sweep.width;
  int64_t place = glia_place(height->weight, tap / width->taps) * width->weight.size +
                  glia_place(width->weight, tap % width->taps);
  glia_matrix_t weight = pass->weight;
  int64_t offset = group * pass->group_stride + place * pass->tap_stride;
  weight.data = (char *)weight.data + offset * glia_dtype_size(weight.dtype);
  return weight;
}

static void pack_weights(const void *context, glia_panels_t target, glia_rectangle_t part) {
  const pass_t *pass = context;
  int64_t channels = pass->sweep.source_channels;
  for (int64_t row = part.rows.begin; row < part.rows.end;) {
    int64_t channel = row % channels, rows = glia_min(channels - channel, part.rows.end - row);
    glia_matrix_t weights = weights_at(pass, part.batch, row / channels);
    glia_gemm_kernels()->pack(target, glia_matrix_at(weights, channel, part.columns.begin), rows,
                              glia_range_length(part.columns));
    target.data += rows * target.row_stride;
    row += rows;
  }
}

static void store_pixels(const void *context, glia_matrix_t sums, glia_rectangle_t part) {
  const glia_sweep_t *sweep = &((const pass_t *)context)->sweep;
  int64_t channel = part.batch * sweep->target_channels + part.columns.begin;
  int64_t width = sweep->width.positions;
  for (int64_t row = part.rows.begin; row < part.rows.end;) {
    int64_t column = row % width, rows = glia_min(width - column, part.rows.end - row);
    glia_matrix_t target =
        glia_matrix_at(sweep->target, glia_sweep_target(sweep, row / width, column), channel);
    target.row_stride *= sweep->width.target.step;
    const float *from = glia_matrix_at(sums, row - part.rows.begin, 0).data;
    if (from == target.data && !sweep->bias.data) return;
    glia_gemm_kernels()->store(target, from, sums.row_stride,
                               glia_matrix_at(sweep->bias, 0, channel), rows,
                               glia_range_length(part.columns));
    row += rows;
  }
}

static glia_implicit_product_t pixel_product(const pass_t *pass) {
  const glia_sweep_t *sweep = &pass->sweep;
  bool is_dense = sweep->height.target.step == 1 && sweep->width.target.step == 1;
  // Adding the bias reads whole vectors of sums.
  bool can_add = !sweep->bias.data || sweep->target_channels % glia_gemm_kernels()->lanes == 0;
  return (glia_implicit_product_t){
      .batch = sweep->groups,
      .m = line_count(sweep) * sweep->width.positions,
      .n = sweep->target_channels,
      .k = sweep->height.taps * sweep->width.taps * sweep->source_channels,
      .context = pass,
      .make_a = gather_patches,
      .make_b = pack_weights,
      .c = is_dense && can_add ? sweep->target : (glia_matrix_t){0},
      .c_batch_stride = sweep->target_channels,
      .finish = store_pixels};
}

// ---- weights = target^T @ patches ----

static void transpose_pixels(const void *context, glia_panels_t target, glia_rectangle_t part) {
  const glia_sweep_t *sweep = &((const pass_t *)context)->sweep;
  int64_t channel = part.batch * sweep->target_channels + part.rows.begin;
  glia_matrix_t pixels = glia_matrix_at(sweep->target, part.columns.begin, channel);
  glia_gemm_kernels()->pack(target, glia_matrix_transposed(pixels), glia_range_length(part.rows),
                            glia_range_length(part.columns));
}

static void gather_block(const void *context, glia_panels_t target, glia_rectangle_t part) {
  enum { ROWS = 8 };  // whose pixels stay in the first-level cache from tap to tap
  glia_rectangle_t chunk = part;
  for (; chunk.rows.begin < part.rows.end; chunk.rows.begin += ROWS) {
    chunk.rows.end = glia_min(chunk.rows.begin + ROWS, part.rows.end);
    gather_patches(context, target, chunk);
    target.data += ROWS * target.row_stride;
  }
}

static void store_weights(const void *context, glia_matrix_t sums, glia_rectangle_t part) {
  const pass_t *pass = context;
  int64_t filter = part.batch * pass->sweep.target_channels + part.rows.begin;
  glia_matrix_t target =
      glia_matrix_at(glia_matrix_transposed(pass->weight), filter, part.columns.begin);
  if (sums.data == target.data) return;
  glia_gemm_kernels()->store(target, sums.data, sums.row_stride, (glia_matrix_t){0},
                             glia_range_length(part.rows), glia_range_length(part.columns));
}

static glia_implicit_product_t weight_product(const pass_t *pass) {
  glia_implicit_product_t pixels = pixel_product(pass);
  return (glia_implicit_product_t){
      .batch = pixels.batch,
      .m = pixels.n,
      .n = pixels.k,
      .k = pixels.m,
      .context = pass,
      .make_a = transpose_pixels,
      .make_b = gather_block,
      .b_is_plain = pass->sweep.source_channels % glia_gemm_kernels()->panel != 0,
      .c = glia_matrix_transposed(pass->weight),
      .c_batch_stride = pass->group_stride,
      .finish = store_weights};
}

// ---- Groups of one channel. Each worker has the weights as [tap, channel] in its workspace. ----

static bool is_depthwise(const glia_convolution_t *c) {
  return c->in_channels == 1 && c->out_channels == 1;
}

static glia_panels_t taps_of(const glia_convolution_t *c, void *workspace, int worker) {
  int64_t stride = glia_scratch_stride(c->groups);
  return (glia_panels_t){(float *)workspace + worker * tap_count(c) * stride, stride,
                         glia_gemm_kernels()->panel};
}

static void run_depthwise_weights(const glia_convolution_t *c, const glia_sweep_t *sweep,
                                  void *workspace, glia_worker_t *worker) {
  glia_panels_t taps = taps_of(c, workspace, worker->index);
  int64_t count = tap_count(c), floats = count * taps.row_stride;
  memset(taps.data, 0, (size_t)floats * sizeof(float));
  glia_range_t lines = glia_worker_share(worker, line_count(sweep), 1);
  for (int64_t line = lines.begin; line < lines.end; line++) {
    glia_patch_kernels()->depthwise_taps(sweep, line, taps.data, taps.row_stride);
  }
  glia_worker_barrier(worker);
  glia_range_t channels = glia_worker_share(worker, c->groups, GLIA_LINE_FLOATS);
  for (int64_t channel = channels.begin; channel < channels.end; channel++) {
    for (int64_t tap = 0; tap < count; tap++) {
      const float *part = (const float *)workspace + tap * taps.row_stride + channel;
      float total = 0;
      for (int w = 0; w < worker->count; w++) total += part[w * floats];
      glia_float_set(c->w.dtype, c->w.data, channel * count + tap, total);
    }
  }
}

// ---- The three kinds ----

static void run_pixels(const glia_convolution_t *c, const pass_t *pass, void *workspace,
                       glia_worker_t *worker) {
  if (!is_depthwise(c)) {
    glia_implicit_product_t product = pixel_product(pass);
    glia_implicit_product_run(&product, workspace, worker);
    return;
  }
  glia_panels_t taps = taps_of(c, workspace, worker->index);
  glia_gemm_kernels()->pack(taps, glia_matrix_transposed(rows_of(&c->w, tap_count(c))),
                            tap_count(c), c->groups);
  glia_range_t lines = glia_worker_share(worker, line_count(&pass->sweep), 1);
  for (int64_t line = lines.begin; line < lines.end; line++) {
    glia_patch_kernels()->depthwise(&pass->sweep, line, taps.data, taps.row_stride);
  }
}

int64_t glia_convolution_workspace(const glia_convolution_t *c, int threads) {
  if (is_depthwise(c)) {
    return threads * tap_count(c) * glia_scratch_stride(c->groups) * (int64_t)sizeof(float);
  }
  pass_t pass = c->kind == GLIA_CONVOLUTION_INPUT ? phase_pass(c, 0, 0) : forward_pass(c);
  pass.sweep.height.taps = c->height.taps;  // the first phase has the most pixels, but not taps
  pass.sweep.width.taps = c->width.taps;
  glia_implicit_product_t product =
      c->kind == GLIA_CONVOLUTION_WEIGHT ? weight_product(&pass) : pixel_product(&pass);
  return glia_implicit_product_workspace(&product, threads);
}

void glia_convolution_run(const glia_convolution_t *c, void *workspace, glia_worker_t *worker) {
  pass_t pass = forward_pass(c);
  if (c->kind == GLIA_CONVOLUTION_FORWARD) {
    run_pixels(c, &pass, workspace, worker);
  } else if (c->kind == GLIA_CONVOLUTION_INPUT) {
    for (int64_t row = 0; row < glia_min(c->height.stride, c->height.input); row++) {
      for (int64_t column = 0; column < glia_min(c->width.stride, c->width.input); column++) {
        if (row + column > 0) glia_worker_barrier(worker);
        pass = phase_pass(c, row, column);
        run_pixels(c, &pass, workspace, worker);
      }
    }
  } else if (is_depthwise(c)) {
    run_depthwise_weights(c, &pass.sweep, workspace, worker);
  } else {
    glia_implicit_product_t product = weight_product(&pass);
    glia_implicit_product_run(&product, workspace, worker);
  }
}
