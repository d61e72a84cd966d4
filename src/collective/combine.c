#include "collective/combine.h"

#include "kernels/primitives.h"

enum { TILE = 1024 };

typedef struct combiner_row {
  const char *name;
  glia_function_t on_numbers, on_bools;
  unsigned lanes;
} combiner_row_t;

static const combiner_row_t combiners[GLIA_COMBINE_COUNT] = {
    [GLIA_COMBINE_SUM] = {"SUM", GLIA_FN_ADD, GLIA_FN_OR, GLIA_ON_ANY},
    [GLIA_COMBINE_AVG] = {"AVG", GLIA_FN_ADD, GLIA_FN_OR, GLIA_ON_NUMBER},
    [GLIA_COMBINE_PRODUCT] = {"PRODUCT", GLIA_FN_MUL, GLIA_FN_AND, GLIA_ON_ANY},
    [GLIA_COMBINE_MIN] = {"MIN", GLIA_FN_MIN, GLIA_FN_AND, GLIA_ON_ANY},
    [GLIA_COMBINE_MAX] = {"MAX", GLIA_FN_MAX, GLIA_FN_OR, GLIA_ON_ANY},
    [GLIA_COMBINE_BAND] = {"BAND", GLIA_FN_AND, GLIA_FN_AND, GLIA_ON_BITS},
    [GLIA_COMBINE_BOR] = {"BOR", GLIA_FN_OR, GLIA_FN_OR, GLIA_ON_BITS},
    [GLIA_COMBINE_BXOR] = {"BXOR", GLIA_FN_XOR, GLIA_FN_XOR, GLIA_ON_BITS},
    [GLIA_COMBINE_PREMUL_SUM] = {"PREMUL_SUM", GLIA_FN_ADD, GLIA_FN_OR, GLIA_ON_FLOAT},
};

typedef union tile {
  _Alignas(GLIA_CACHE_LINE) float f32[TILE];
  double f64[TILE];
  int64_t i64[TILE];
} tile_t;

const char *glia_combiner_name(glia_combiner_t combiner) {
  return combiners[combiner].name;
}

glia_status_t glia_combine_check(const glia_call_terms_t *terms) {
  if ((unsigned)terms->combiner >= GLIA_COMBINE_COUNT) {
    return glia_fail(GLIA_INVALID, "there is no reduce operator %d", terms->combiner);
  }
  if (combiners[terms->combiner].lanes & 1U << glia_dtype_lane(terms->dtype)) return GLIA_OK;
  return glia_fail(GLIA_INVALID, "ReduceOp.%s cannot be used on %s",
                   combiners[terms->combiner].name, terms->type_name);
}

// out = function(values, number)
static void apply_number(glia_function_t function, glia_dtype_t lane, void *out, const void *values,
                         double number, int64_t count) {
  tile_t repeated;
  for (int64_t i = 0; lane == GLIA_F32 && i < count; i++) repeated.f32[i] = (float)number;
  for (int64_t i = 0; lane == GLIA_F64 && i < count; i++) repeated.f64[i] = number;
  for (int64_t i = 0; lane == GLIA_I64 && i < count; i++) repeated.i64[i] = (int64_t)number;
  glia_primitives()->function[function][lane](out, values, &repeated, NULL, count);
}

// A source's values in their lane type: where they lie, or else in `tile`.
static const void *fetch(const glia_call_terms_t *terms, tile_t *tile, const void *source,
                         double factor, int64_t count) {
  glia_dtype_t lane = glia_dtype_lane(terms->dtype);
  if (terms->dtype != lane || lane == GLIA_BOOL) {
    glia_primitives()->load[terms->dtype](tile, source, &(glia_tile_layout_t){1, count, 0, 1});
    source = tile;
  }
  if (terms->combiner != GLIA_COMBINE_PREMUL_SUM) return source;
  apply_number(GLIA_FN_MUL, lane, tile, source, factor, count);
  return tile;
}

void glia_combine(const glia_call_terms_t *terms, void *out, const void *const *sources,
                  const double *factors, int size, int64_t count) {
  const glia_primitives_t *primitives = glia_primitives();
  const combiner_row_t *row = &combiners[terms->combiner];
  glia_dtype_t dtype = terms->dtype, lane = glia_dtype_lane(dtype);
  glia_function_fn *step =
      primitives->function[lane == GLIA_BOOL ? row->on_bools : row->on_numbers][lane];
  bool averages = terms->combiner == GLIA_COMBINE_AVG;
  tile_t partial, next;

  for (int64_t first = 0; first < count; first += TILE) {
    int64_t length = glia_min(TILE, count - first), offset = first * glia_dtype_size(dtype);
    void *target = (char *)out + offset, *last = dtype == lane ? target : &partial;
    const void *so_far =
        fetch(terms, &partial, (const char *)sources[0] + offset, factors[0], length);
    for (int r = 1; r < size; r++) {
      void *result = r == size - 1 ? last : &partial;
      const void *values =
          fetch(terms, &next, (const char *)sources[r] + offset, factors[r], length);
      step(result, so_far, values, NULL, length);
      so_far = result;
    }
    if (averages) {
      apply_number(GLIA_FN_DIV, lane, last, so_far, size, length);
      so_far = last;
    }
    if (so_far != target) {
      primitives->store[dtype](target, so_far, &(glia_tile_layout_t){1, length, 0, 1});
    }
  }
}
