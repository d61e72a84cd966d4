// The running softmax of flash attention, its gradient, and dropout, on blocks of scores in cache.
#include "kernels/attention_softmax.h"

#include "kernels/simd/gemm.h"
#include "kernels/simd/vec_math.h"

// A query that has seen no key yet has nothing to subtract.
GLIA_INLINE vec_t subtrahend(vec_t greatest) {
  return vec_keep(greatest != -INFINITY, greatest);
}

GLIA_INLINE uvec_t load_words(const uint32_t *source) {
  uvec_t v;
  memcpy(&v, source, sizeof v);
  return v;
}

// The dropout words of the keys from `first` on: MurmurHash3's finalizer, which is one to one.
GLIA_INLINE uvec_t key_words(const glia_dropout_t *dropout, int64_t first) {
  uvec_t x = ((uvec_t)vec_iota() + (uint32_t)first) * 0x9e3779b1U + dropout->key_salt;
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

static void fill_key_words(uint32_t *words, const glia_scores_t *scores) {
  for (int64_t key = 0; key < scores->keys; key += VEC_LANES) {
    uvec_t v = key_words(scores->dropout, scores->first_key + key);
    memcpy(words + key, &v, sizeof v);
  }
}

// The three words are random already, so two multiplications suffice to hide how they combine.
GLIA_INLINE ivec_t is_kept(uvec_t key, uvec_t pattern, uvec_t multiplier, int32_t threshold) {
  uvec_t x = (key ^ pattern) * 0x7feb352dU;
  return (ivec_t)((x ^ (x >> 15)) * multiplier) > threshold;
}

static void hide_future(const glia_scores_t *scores, int64_t lead) {
  for (int64_t key = glia_max(1 - lead, 0); key < scores->keys; key++) {
    float *row = scores->data + key * scores->stride;
    int64_t hidden = glia_min(key + lead, scores->queries);
    for (int64_t j = 0; j < hidden; j += VEC_LANES) {
      vec_t v = vec_load(row + j);
      vec_store(row + j, vec_select(vec_first_lanes(hidden - j), vec_splat(-INFINITY), v));
    }
  }
}

GLIA_INLINE vec_t greatest_down(const float *column, int64_t stride, int64_t count, vec_t start) {
  vec_t even = start, odd = start;
  int64_t i = 0;
  for (; i + 1 < count; i += 2) {
    even = vec_max(vec_load(column + i * stride), even);
    odd = vec_max(vec_load(column + (i + 1) * stride), odd);
  }
  if (i < count) even = vec_max(vec_load(column + i * stride), even);
  return vec_max(even, odd);
}

GLIA_INLINE void weigh_with(bool drops, glia_scores_t scores, const uint32_t *words) {
  glia_query_state_t state = scores.state;
  int32_t threshold = scores.dropout->threshold;
  for (int64_t j = 0; j < scores.queries; j += VEC_LANES) {
    float *score = scores.data + j;
    vec_t before = vec_load(state.reference + j);
    vec_t greatest = greatest_down(score, scores.stride, scores.keys, before);
    vec_t reference = subtrahend(greatest), total = {0};
    uvec_t pattern = {0}, multiplier = {0};
    if (drops) {
      pattern = load_words(state.pattern + j);
      multiplier = load_words(state.multiplier + j);
    }
    for (int64_t key = 0; key < scores.keys; key++, score += scores.stride) {
      vec_t weight = vec_exp_nonpositive(vec_load(score) - reference);
      total += weight;
      if (drops) {
        ivec_t kept = is_kept((uvec_t){0} + words[key], pattern, multiplier, threshold);
        weight = vec_keep(kept, weight);
      }
      vec_store(score, weight);
    }
    vec_t factor = vec_exp_nonpositive(before - reference);
    vec_store(state.reference + j, greatest);
    vec_store(state.factor + j, factor);
    vec_store(state.total + j, vec_fma(vec_load(state.total + j), factor, total));
  }
}

static void weigh(const glia_scores_t *scores) {
  if (scores->dropout->active) {
    uint32_t words[GLIA_MOST_STEP_KEYS];
    fill_key_words(words, scores);
    weigh_with(true, *scores, words);
  } else {
    weigh_with(false, *scores, NULL);
  }
}

GLIA_INLINE void differentiate_with(bool drops, glia_scores_t scores, const uint32_t *words,
                                    float *grads, float scale) {
  glia_query_state_t state = scores.state;
  glia_dropout_t dropout = *scores.dropout;
  for (int64_t key = 0; key < scores.keys; key++) {
    float *score = scores.data + key * scores.stride, *grad = grads + key * scores.stride;
    uvec_t word = (uvec_t){0} + (drops ? words[key] : 0);
    for (int64_t j = 0; j < scores.queries; j += VEC_LANES) {
      vec_t probability = vec_exp_nonpositive(vec_load(score + j) - vec_load(state.reference + j));
      probability *= vec_load(state.factor + j);
      vec_t kept = probability, gradient = vec_load(grad + j);
      if (drops) {
        ivec_t mask = is_kept(word, load_words(state.pattern + j), load_words(state.multiplier + j),
                              dropout.threshold);
        vec_t gain = vec_keep(mask, vec_splat(dropout.gain));
        kept *= gain;
        gradient *= gain;
      }
      vec_store(score + j, kept);
      vec_store(grad + j, (gradient - vec_load(state.total + j)) * scale * probability);
    }
  }
}

static void differentiate(const glia_scores_t *scores, float *grads, float scale) {
  if (scores->dropout->active) {
    uint32_t words[GLIA_MOST_STEP_KEYS];
    fill_key_words(words, scores);
    differentiate_with(true, *scores, words, grads, scale);
  } else {
    differentiate_with(false, *scores, NULL, grads, scale);
  }
}

static void weigh_rows(const glia_scores_t *scores) {
  glia_query_state_t state = scores->state;
  const glia_dropout_t *dropout = scores->dropout;
  int64_t vectors = glia_ceil_div(scores->keys, VEC_LANES);
  for (int64_t i = 0; i < scores->queries; i++) {
    float *row = scores->data + i * scores->stride;
    for (int64_t key = scores->keys; key < vectors * VEC_LANES; key++) row[key] = -INFINITY;
    vec_t before = vec_splat(state.reference[i]);
    float greatest = vec_reduce_max(greatest_down(row, VEC_LANES, vectors, before));
    vec_t reference = subtrahend(vec_splat(greatest)), total = {0};
    for (int64_t key = 0; key < scores->keys; key += VEC_LANES) {
      vec_t weight = vec_exp_nonpositive(vec_load(row + key) - reference);
      total += weight;
      if (dropout->active) {
        ivec_t kept =
            is_kept(key_words(dropout, scores->first_key + key), (uvec_t){0} + state.pattern[i],
                    (uvec_t){0} + state.multiplier[i], dropout->threshold);
        weight = vec_keep(kept, weight);
      }
      vec_store(row + key, weight);
    }
    state.reference[i] = greatest;
    state.factor[i] = vec_exp_nonpositive(before - reference)[0];
    state.total[i] = state.total[i] * state.factor[i] + vec_reduce_sum(total);
  }
}

GLIA_INLINE int classify_as(glia_dtype_t dtype, glia_matrix_t mask, int64_t rows, int64_t columns) {
  ivec_t shows = {0}, adds = {0};
  int64_t width = mask.column_stride == 1 ? VEC_LANES : 1;
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j += width) {
      int64_t count = glia_min(columns - j, width);
      vec_t v =
          vec_load_up_to(dtype, mask.data, i * mask.row_stride + j * mask.column_stride, count);
      shows |= (v != -INFINITY) & vec_first_lanes(count);
      adds |= v != 0;
    }
  }
  return (vec_any(shows) ? GLIA_MASK_SHOWS : 0) | (vec_any(adds) ? GLIA_MASK_ADDS : 0);
}

static int classify(glia_matrix_t mask, int64_t rows, int64_t columns) {
  if (mask.row_stride == 0) rows = 1;
  if (mask.column_stride == 0) columns = 1;
  if (mask.column_stride != 1 && mask.row_stride == 1) {
    int64_t swapped = rows;
    rows = columns;
    columns = swapped;
    mask = glia_matrix_transposed(mask);
  }
  return GEMM_FOR_DTYPE(mask.dtype, classify_as, mask, rows, columns);
}

static void scale_rows(glia_matrix_t matrix, const float *factors, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; i++) {
    float *row = (float *)matrix.data + i * matrix.row_stride, factor = factors[i];
    for (int64_t j = 0; j < columns; j += VEC_LANES) vec_store(row + j, vec_load(row + j) * factor);
  }
}

static void dot_rows(float *dots, glia_matrix_t a, glia_matrix_t b, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; i++) {
    vec_t sum = {0};
    for (int64_t j = 0; j < columns; j += VEC_LANES) {
      sum = vec_fma(vec_load_up_to(a.dtype, a.data, i * a.row_stride + j, columns - j),
                    vec_load_up_to(b.dtype, b.data, i * b.row_stride + j, columns - j), sum);
    }
    dots[i] = vec_reduce_sum(sum);
  }
}

const glia_attention_kernels_t GLIA_SIMD(glia_attention_kernels) = {
    .hide_future = hide_future,
    .weigh = weigh,
    .differentiate = differentiate,
    .weigh_rows = weigh_rows,
    .classify = classify,
    .scale_rows = scale_rows,
    .dot_rows = dot_rows,
};
