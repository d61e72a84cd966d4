#include "nki/ranks.h"

#include "nki/tiles.h"

enum { PIECE = 1024 };

typedef struct reduction {
  glia_nki_operator_t op;
  glia_nki_tile_t out;
  void *const *parts;
  int part_count;
} reduction_t;

static glia_nki_tile_t part_of(const reduction_t *r, int number) {
  return glia_nki_tile_dense(r->parts[number], r->out.dtype, 1, r->out.width);
}

static void reduce_floats(const reduction_t *r, int64_t first, int64_t count) {
  float total[PIECE], next[PIECE];
  for (int p = 0; p < r->part_count; p++) {
    glia_nki_tile_t part = part_of(r, p);
    const float *values = glia_nki_get_floats(&part, first, count, next);
    if (p == 0) memcpy(total, values, (size_t)count * sizeof *total);
    if (p > 0) glia_nki_apply(r->op, total, total, values, count);
  }
  glia_nki_put_floats(&r->out, first, count, total);
}

static void reduce_integers(const reduction_t *r, int64_t first, int64_t count) {
  int64_t total[PIECE], next[PIECE];
  for (int p = 0; p < r->part_count; p++) {
    glia_nki_tile_t part = part_of(r, p);
    glia_nki_get_integers(&part, first, count, p == 0 ? total : next);
    if (p > 0) glia_nki_apply_exactly(r->op, total, total, next, count);
  }
  glia_nki_put_bits(&r->out, first, count, total);
}

void glia_nki_reduce_ranks(glia_nki_operator_t op, glia_nki_dtype_t dtype, void *out,
                           void *const *parts, int part_count, int64_t count) {
  reduction_t reduction = {op, glia_nki_tile_dense(out, dtype, 1, count), parts, part_count};
  // Bools go through floats, whose conversion back makes a sum of 2 true again.
  bool is_integer = glia_nki_is(dtype, GLIA_NKI_INTEGERS) && dtype != GLIA_NKI_BOOL;
  for (int64_t first = 0; first < count; first += PIECE) {
    (is_integer ? reduce_integers : reduce_floats)(&reduction, first,
                                                   glia_min(PIECE, count - first));
  }
}
