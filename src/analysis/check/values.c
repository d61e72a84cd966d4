#include "analysis/check/values.h"

#include <stdatomic.h>

#include "base/team.h"

enum { SHARED_COUNT = 1 << 20 };

// A view's distinct elements, as runs of one length and stride, in no particular order.
typedef struct runs {
  int ndim;
  int64_t shape[GLIA_MAX_DIMS], stride[GLIA_MAX_DIMS];  // of the runs' starts
  int64_t count, length, step;
} runs_t;

static runs_t runs_of(const glia_view_t *view) {
  runs_t runs = {.count = glia_view_count(view) > 0, .length = 1, .step = 1};
  bool taken[GLIA_MAX_DIMS] = {false};
  for (int round = 0; round < view->ndim; round++) {
    int least = -1;
    for (int d = 0; d < view->ndim; d++) {
      if (!taken[d] && (least < 0 || view->stride[d] < view->stride[least])) least = d;
    }
    taken[least] = true;
    int64_t size = view->shape[least], stride = view->stride[least];
    if (size <= 1 || stride == 0) continue;
    if (runs.length == 1) runs.step = stride;
    if (runs.ndim == 0 && stride == runs.length * runs.step) {
      runs.length *= size;
    } else {
      runs.shape[runs.ndim] = size;
      runs.stride[runs.ndim++] = stride;
      runs.count *= size;
    }
  }
  return runs;
}

static int64_t start_of(const runs_t *runs, int64_t run) {
  int64_t start = 0;
  for (int d = 0; d < runs->ndim; run /= runs->shape[d++]) {
    start += run % runs->shape[d] * runs->stride[d];
  }
  return start;
}

// Without its sign, a NaN is above infinity as an integer. Adding the distance from a bound to the
// sign bit carries into it, which needs nothing but the vector instructions that every CPU has.
#define DEFINE_SCAN(name, type)                                                      \
  static inline glia_anomaly_t name(const char *memory, int64_t count, int64_t step, \
                                    type infinity) {                                 \
    const type sign = (type)((type)1 << (8 * sizeof(type) - 1));                     \
    type above = 0, reached = 0;                                                     \
    for (int64_t i = 0; i < count; i++) {                                            \
      type bits;                                                                     \
      memcpy(&bits, memory + i * step * (int64_t)sizeof bits, sizeof bits);          \
      type sum = (type)((type)(bits & (type)~sign) + (type)(sign - infinity));       \
      reached |= sum;                                                                \
      above |= (type)(sum - 1);                                                      \
    }                                                                                \
    return above & sign ? GLIA_HAS_NAN : (glia_anomaly_t)((reached & sign) != 0);    \
  }
DEFINE_SCAN(scan_16, uint16_t)
DEFINE_SCAN(scan_32, uint32_t)
DEFINE_SCAN(scan_64, uint64_t)
#undef DEFINE_SCAN

static inline glia_anomaly_t scan(glia_dtype_t dtype, const char *memory, int64_t count,
                                  int64_t step) {
  switch (dtype) {
    case GLIA_F32: return scan_32(memory, count, step, 0x7f800000U);
    case GLIA_F64: return scan_64(memory, count, step, 0x7ff0000000000000U);
    default: return scan_16(memory, count, step, dtype == GLIA_BF16 ? 0x7f80 : 0x7c00);
  }
}

typedef struct search {
  runs_t runs;
  glia_dtype_t dtype;
  const char *memory;
  atomic_int found;  // a bit for each anomaly
} search_t;

static void search_share(void *context, glia_worker_t *worker) {
  search_t *search = context;
  const runs_t *runs = &search->runs;
  glia_range_t share = glia_worker_share(worker, runs->count * runs->length, 1);
  int found = 0;
  for (int64_t at = share.begin; at < share.end && !(found >> GLIA_HAS_NAN);) {
    int64_t within = at % runs->length, count = glia_min(runs->length - within, share.end - at);
    int64_t first = start_of(runs, at / runs->length) + within * runs->step;
    const char *memory = search->memory + first * glia_dtype_size(search->dtype);
    found |= 1 << (runs->step == 1 ? scan(search->dtype, memory, count, 1)
                                   : scan(search->dtype, memory, count, runs->step));
    at += count;
  }
  atomic_fetch_or(&search->found, found);
}

glia_anomaly_t glia_values_anomaly(const glia_view_t *view, const char *memory, int threads) {
  if (view->dtype >= GLIA_DTYPE_COUNT || !glia_dtype_is_float(view->dtype)) return GLIA_ALL_FINITE;
  search_t search = {runs_of(view), view->dtype,
                     memory + view->offset * glia_dtype_size(view->dtype), 0};
  if (threads > 1 && search.runs.count * search.runs.length >= SHARED_COUNT) {
    glia_team_run(threads, search_share, &search);
  } else {
    search_share(&search, &GLIA_SOLO_WORKER);
  }
  int found = atomic_load(&search.found);
  return found >> GLIA_HAS_NAN ? GLIA_HAS_NAN : (glia_anomaly_t)(found >> GLIA_HAS_INFINITY);
}

bool glia_values_find_outside(const glia_view_t *view, const char *memory, int64_t least,
                              int64_t most, int64_t *out_value) {
  runs_t runs = runs_of(view);
  for (int64_t run = 0; run < runs.count; run++) {
    int64_t at = view->offset + start_of(&runs, run);
    for (int64_t i = 0; i < runs.length; i++, at += runs.step) {
      *out_value =
          view->dtype == GLIA_I64 ? ((const int64_t *)memory)[at] : ((const int32_t *)memory)[at];
      if (*out_value < least || *out_value > most) return true;
    }
  }
  return false;
}
