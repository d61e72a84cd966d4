// Integer helpers that every layer uses.
#ifndef GLIA_BASE_UTIL_H
#define GLIA_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GLIA_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { GLIA_CACHE_LINE = 64 };

static inline int64_t glia_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t glia_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t glia_ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

static inline int64_t glia_round_up(int64_t a, int64_t multiple) {
  return glia_ceil_div(a, multiple) * multiple;
}

#endif
