// Count the bytes of one array up from its lowest, and those of the other down from its highest.
// The two share a byte if those counts can add up to the distance between these ends:
//
//   step[0] * x[0] + step[1] * x[1] + ... = distance,    with 0 <= x[i] <= most[i]
//
// Each dimension of either array is a term, and so are the bytes within an element. The search
// fixes one x after another. It tries only values that leave a remainder which the other terms can
// reach, and which is a multiple of their greatest common divisor.
#include "base/strided.h"

#include <assert.h>
#include <stdlib.h>

enum { MAX_TERMS = 64 };

typedef struct term {
  int64_t step, most;
} term_t;

typedef struct equation {
  term_t terms[MAX_TERMS];  // by rising step
  int count;
} equation_t;

// first, first + spacing, ...
typedef struct candidates {
  int64_t first, spacing, count;
} candidates_t;

static int64_t step_of(const glia_strided_t *array, int d) {
  return array->shape[d] > 1 ? llabs(array->strides[d]) * array->stride_bytes : 0;
}

glia_extent_t glia_strided_extent(const glia_strided_t *array) {
  glia_extent_t extent = {0, array->element_bytes};
  for (int d = 0; d < array->ndim; d++) {
    if (array->shape[d] == 0) return (glia_extent_t){0, 0};
    int64_t reach = step_of(array, d) * (array->shape[d] - 1);
    extent.size += reach;
    if (array->strides[d] < 0) extent.below += reach;
  }
  return extent;
}

// Terms with the same step become one. False if there is no room.
static bool add_term(equation_t *equation, int64_t step, int64_t most) {
  if (step == 0 || most == 0) return true;
  term_t *terms = equation->terms;
  int at = 0;
  while (at < equation->count && terms[at].step < step) at++;
  if (at < equation->count && terms[at].step == step) {
    terms[at].most += most;
    return true;
  }
  if (equation->count == MAX_TERMS) return false;
  for (int i = equation->count++; i > at; i--) terms[i] = terms[i - 1];
  terms[at] = (term_t){step, most};
  return true;
}

static bool add_array(equation_t *equation, const glia_strided_t *array) {
  for (int d = 0; d < array->ndim; d++) {
    if (!add_term(equation, step_of(array, d), array->shape[d] - 1)) return false;
  }
  return add_term(equation, 1, array->element_bytes - 1);
}

// The extended Euclidean algorithm: returns gcd(a, b), which equals a * factor modulo b.
static int64_t gcd(int64_t a, int64_t b, int64_t *out_factor) {
  int64_t factor = 1, next_factor = 0;
  while (b != 0) {
    int64_t remainder = a % b, later_factor = factor - a / b * next_factor;
    a = b;
    b = remainder;
    factor = next_factor;
    next_factor = later_factor;
  }
  *out_factor = factor;
  return a;
}

// The values of `own`'s x that leave the `others` a chance to make up `sum`.
static candidates_t candidates_for(term_t own, const term_t *others, int count, int64_t sum) {
  int64_t divisor = 0, reach = 0, factor;
  for (int i = 0; i < count; i++) {
    divisor = gcd(others[i].step, divisor, &factor);
    reach += others[i].step * others[i].most;
  }
  int64_t lowest = glia_ceil_div(glia_max(sum - reach, 0), own.step);
  int64_t highest = glia_min(own.most, sum / own.step);
  // Solve own.step * x = sum (mod divisor).
  int64_t common = gcd(own.step, divisor, &factor), spacing = divisor / common;
  assert(spacing > 0);  // there are others, and no step is 0
  if (sum % common != 0) return (candidates_t){0};
  int64_t skipped = (int64_t)(((__int128)factor * (sum / common) - lowest) % spacing);
  int64_t first = lowest + (skipped < 0 ? skipped + spacing : skipped);
  return (candidates_t){first, spacing, first <= highest ? (highest - first) / spacing + 1 : 0};
}

static bool may_add_up(const term_t *terms, int count, int64_t sum, int64_t *steps_left) {
  if (count == 0 || sum == 0) return sum == 0;
  if (count == 1) return sum % terms->step == 0 && sum / terms->step <= terms->most;
  // Reach narrows the largest step down best, and divisibility the smallest.
  candidates_t largest = candidates_for(terms[count - 1], terms, count - 1, sum);
  candidates_t smallest = candidates_for(terms[0], terms + 1, count - 1, sum);
  bool takes_smallest = smallest.count < largest.count;
  candidates_t values = takes_smallest ? smallest : largest;
  int64_t step = terms[takes_smallest ? 0 : count - 1].step;
  for (int64_t i = 0; i < values.count; i++) {
    int64_t rest = sum - step * (values.first + i * values.spacing);
    if (--*steps_left < 0 || may_add_up(terms + takes_smallest, count - 1, rest, steps_left)) {
      return true;
    }
  }
  return false;
}

bool glia_strided_may_overlap(const glia_strided_t *a, const glia_strided_t *b, int64_t max_steps) {
  glia_extent_t x = glia_strided_extent(a), y = glia_strided_extent(b);
  if (x.size == 0 || y.size == 0) return false;
  uint64_t lowest = a->start - (uint64_t)x.below;
  uint64_t highest = b->start + (uint64_t)(y.size - y.below - 1);
  uint64_t distance = highest - lowest;  // which wraps round if b ends before a starts
  if (distance > (uint64_t)(x.size + y.size - 2)) return false;
  equation_t equation;
  equation.count = 0;
  return !add_array(&equation, a) || !add_array(&equation, b) ||
         may_add_up(equation.terms, equation.count, (int64_t)distance, &max_steps);
}

bool glia_strided_may_overlap_itself(const glia_strided_t *array) {
  bool may_overlap = false;
  for (int d = 0; d < array->ndim; d++) {
    if (array->shape[d] == 0) return false;
    if (array->shape[d] == 1) continue;
    int64_t step = step_of(array, d), reach = array->element_bytes;
    for (int e = 0; e < array->ndim; e++) {
      int64_t other = step_of(array, e);
      if (e != d && other <= step) reach += other * (array->shape[e] - 1);
    }
    may_overlap |= step < reach;
  }
  return may_overlap;
}
