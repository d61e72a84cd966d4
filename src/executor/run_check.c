// Runs a CHECK: the one place where queued work looks at its data and may refuse it.
#include <inttypes.h>

#include "executor/task.h"

static glia_status_t refuse(const glia_instruction_t *check, int64_t value, const char *name) {
  glia_check_kind_t kind = (glia_check_kind_t)check->attributes[0].integer;
  int64_t size = check->attributes[1].integer;
  if (kind == GLIA_CHECK_ASSERTION) {
    int bytes = (check->attribute_count - GLIA_CHECK_TEXT) * (int)sizeof(glia_number_t);
    return glia_fail(GLIA_BAD_VALUE, "%s: %.*s", name, bytes,
                     (const char *)&check->attributes[GLIA_CHECK_TEXT]);
  }
  if (kind == GLIA_CHECK_DIVISOR) {
    return glia_fail(GLIA_BAD_VALUE, "%s: ZeroDivisionError: integer division by zero", name);
  }
  if (kind == GLIA_CHECK_DISTRIBUTION) {
    return glia_fail(GLIA_BAD_VALUE,
                     "%s: probability tensor contains either `inf`, `nan` or element < 0, or a row "
                     "whose sum is 0",
                     name);
  }
  if (kind == GLIA_CHECK_REPEATS) {
    return glia_fail(GLIA_BAD_VALUE,
                     "%s: repeats can not be negative, and must add up to output_size, %" PRId64,
                     name, size);
  }
  if (kind == GLIA_CHECK_TARGET) {
    return glia_fail(GLIA_BAD_INDEX,
                     "%s: Target %" PRId64 " is out of bounds: there are %" PRId64 " classes", name,
                     value, size);
  }
  return glia_fail(GLIA_BAD_INDEX,
                   "%s: index %" PRId64 " is out of bounds for a dimension of size %" PRId64
                   " (index out of range)",
                   name, value, size);
}

// Copies values that need no change, as indices mostly do, without a branch for each. False if
// some do need one, or are wrong.
static bool copy_if_in_range(int64_t *checked, const int64_t *values, int64_t count, int64_t size) {
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    checked[i] = values[i];
    signs |= (uint64_t)values[i] | ((uint64_t)size - 1 - (uint64_t)values[i]);
  }
  return signs >> 63 == 0;
}

glia_status_t glia_run_check(const glia_job_t *job, const char *name) {
  const glia_instruction_t *check = job->task->instruction;
  const glia_view_t *out = &check->views[0], *in = &check->views[1];
  glia_check_kind_t kind = (glia_check_kind_t)check->attributes[0].integer;
  int64_t size = check->attributes[1].integer, ignored = check->attributes[2].integer;
  bool refuses_zero = kind == GLIA_CHECK_DIVISOR || kind == GLIA_CHECK_DISTRIBUTION ||
                      kind == GLIA_CHECK_REPEATS || kind == GLIA_CHECK_ASSERTION;
  int64_t *checked = (int64_t *)glia_job_data(job, out);
  const int64_t *values = (const int64_t *)glia_job_data(job, in);
  if ((kind == GLIA_CHECK_INDEX || kind == GLIA_CHECK_WRAPPING) && size > 0 &&
      glia_view_is_contiguous(in) && glia_view_is_contiguous(out) &&
      copy_if_in_range(checked, values, glia_view_count(in), size)) {
    return GLIA_OK;
  }
  int64_t position[GLIA_MAX_DIMS] = {0}, to = 0, from = 0;
  for (int64_t left = glia_view_count(in); left > 0; left--) {
    int64_t value = values[from];
    if (kind == GLIA_CHECK_TARGET && value == ignored) {
      value = -1;
    } else if (kind == GLIA_CHECK_WRAPPING && value < 0 && value >= -size) {
      value += size;
    } else if (refuses_zero ? value == 0 : value < 0 || value >= size) {
      return refuse(check, value, name);
    }
    checked[to] = value;
    for (int d = in->ndim - 1; d >= 0; d--) {
      to += out->stride[d];
      from += in->stride[d];
      if (++position[d] < in->shape[d]) break;
      to -= out->stride[d] * in->shape[d];
      from -= in->stride[d] * in->shape[d];
      position[d] = 0;
    }
  }
  return GLIA_OK;
}
