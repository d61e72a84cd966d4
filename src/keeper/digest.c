// The hash is NH, as in UMAC and VMAC: the sum of (m0 + k0) * (m1 + k1) over pairs of 64-bit words,
// with random keys k. Two messages of one length collide with a probability of at most 2^-64.
//
// It is used twice: on each piece, and on the pieces' hashes, with keys that follow from their
// places. Since the result is a sum, workers can take any share of the pieces.
#include "keeper/digest.h"

#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"

enum { PIECE_WORDS = GLIA_PIECE_BYTES / sizeof(uint64_t), PAIR_BYTES = 2 * sizeof(uint64_t) };
enum { SAMPLES = 16, SAMPLE_BYTES = 64 };

// The keys come in streams: one for within a piece, one for the layouts, and one for each input.
enum { PIECE_STREAM, LAYOUT_STREAM, FIRST_INPUT_STREAM };

static uint64_t key_at(int stream, int64_t index) {
  return glia_split_mix(0, ((uint64_t)stream << 56) + (uint64_t)index);
}

static glia_digest_t multiply(uint64_t a, uint64_t b) {
  return (glia_digest_t)a * b;
}

static glia_digest_t hash_pair(const char *data, const uint64_t *keys) {
  uint64_t first, second;
  memcpy(&first, data, sizeof first);
  memcpy(&second, data + sizeof first, sizeof second);
  return multiply(first + keys[0], second + keys[1]);
}

static glia_digest_t hash_piece(glia_piece_t piece, const uint64_t *keys) {
  glia_digest_t sum = 0;
  int64_t pairs = piece.bytes / PAIR_BYTES, rest = piece.bytes % PAIR_BYTES;
#pragma GCC unroll 4
  for (int64_t p = 0; p < pairs; p++) sum += hash_pair(piece.start + p * PAIR_BYTES, keys + 2 * p);
  if (rest == 0) return sum;
  char padded[PAIR_BYTES] = {0};
  memcpy(padded, piece.start + pairs * PAIR_BYTES, (size_t)rest);
  return sum + hash_pair(padded, keys + 2 * pairs);
}

// The term that a pair of words adds to the digest, as number `index` of its stream.
static glia_digest_t term(int stream, int64_t index, uint64_t first, uint64_t second) {
  return multiply(first + key_at(stream, 2 * index), second + key_at(stream, 2 * index + 1));
}

typedef struct layout_hash {
  glia_digest_t sum;
  int64_t count;
} layout_hash_t;

static void add_pair(layout_hash_t *hash, int64_t first, int64_t second) {
  hash->sum += term(LAYOUT_STREAM, hash->count++, (uint64_t)first, (uint64_t)second);
}

static void add_view(layout_hash_t *hash, const glia_view_t *view) {
  if (view->buffer < 0) {
    add_pair(hash, -1, -1);
    return;
  }
  add_pair(hash, view->dtype, view->ndim);
  for (int d = 0; d < view->ndim; d++) {
    // The stride of a dimension of size 1 means nothing, and varies with what was fused.
    add_pair(hash, view->shape[d], view->shape[d] > 1 ? view->stride[d] : 0);
  }
}

// All but the inputs' bytes. Strides, and the pieces or else the workers, decide the order in which
// a kernel adds.
static glia_digest_t hash_layout(const glia_heavy_t *work) {
  const glia_instruction_t *instruction = work->job->task->instruction;
  layout_hash_t hash = {0};
  int pieces = work->job->task->pieces, workers = work->crew ? glia_crew_size(work->crew) : 1;
  add_pair(&hash, instruction->opcode, pieces ? -pieces : workers);
  for (int a = 0; a < instruction->attribute_count; a++) {
    add_pair(&hash, a, instruction->attributes[a].integer);
  }
  for (int k = 0; k < work->result_count; k++) add_view(&hash, &instruction->views[k]);
  for (int k = 0; k < work->input_count; k++) add_view(&hash, &glia_inputs(instruction)[k]);
  return hash.sum;
}

typedef struct hashing {
  const glia_heavy_t *work;
  uint64_t keys[PIECE_WORDS];
  _Atomic uint64_t low, high;  // of the workers' sum
} hashing_t;

static void hash_share(void *context, glia_worker_t *worker) {
  hashing_t *hashing = context;
  glia_digest_t sum = 0;
  for (int k = 0; k < hashing->work->input_count; k++) {
    const glia_spans_t *spans = &hashing->work->inputs[k];
    glia_range_t share = glia_worker_share(worker, glia_spans_piece_count(spans), 1);
    for (int64_t i = share.begin; i < share.end; i++) {
      glia_digest_t hash = hash_piece(glia_spans_piece(spans, i), hashing->keys);
      sum += term(FIRST_INPUT_STREAM + k, i, (uint64_t)hash, (uint64_t)(hash >> 64));
    }
  }
  uint64_t low = (uint64_t)sum;
  bool carries = atomic_fetch_add(&hashing->low, low) + low < low;
  atomic_fetch_add(&hashing->high, (uint64_t)(sum >> 64) + carries);
}

glia_digest_t glia_digest(const glia_heavy_t *work) {
  hashing_t hashing = {.work = work};
  for (int w = 0; w < PIECE_WORDS; w++) hashing.keys[w] = key_at(PIECE_STREAM, w);
  glia_heavy_share(work, hash_share, &hashing);
  return hash_layout(work) + ((glia_digest_t)hashing.high << 64 | hashing.low);
}

uint64_t glia_sketch(const glia_heavy_t *work) {
  uint64_t sketch = (uint64_t)hash_layout(work);
  for (int k = 0; k < work->input_count; k++) {
    int64_t pieces = glia_spans_piece_count(&work->inputs[k]);
    for (int64_t s = 0; s < glia_min(pieces, SAMPLES); s++) {
      uint64_t index = pieces > SAMPLES ? key_at(PIECE_STREAM, s) % (uint64_t)pieces : (uint64_t)s;
      glia_piece_t piece = glia_spans_piece(&work->inputs[k], (int64_t)index);
      int64_t words[SAMPLE_BYTES / sizeof(int64_t)] = {0};
      memcpy(words, piece.start, (size_t)glia_min(piece.bytes, SAMPLE_BYTES));
      sketch = glia_hash_mix(sketch, glia_hash_words(words, GLIA_COUNT(words)));
    }
  }
  return sketch;
}
