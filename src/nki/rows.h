// Instructions that treat each partition alike. The team shares the rows, and each thread hands the
// opcode's `run_rows` a few at a time, with scratch that stays in cache.
#ifndef GLIA_NKI_ROWS_H
#define GLIA_NKI_ROWS_H

#include "nki/job.h"

glia_status_t glia_nki_run_by_rows(glia_nki_job_t *job);

enum { GLIA_NKI_LANES = 4 };

// A few partitions. Each lane has room for that many rows of the widest operand, at 8 bytes each.
struct glia_nki_rows {
  int64_t first, count;
  void *lanes[GLIA_NKI_LANES];
};

// These rows of operand k, in `lane` or where they lie. A number is as wide as operand 0.
const float *glia_nki_load(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                           float *lane);
int64_t *glia_nki_load_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                            int64_t *lane);
void glia_nki_store(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                    const float *values);
void glia_nki_store_bits(const glia_nki_job_t *job, const glia_nki_rows_t *rows, int k,
                         const int64_t *values);

// What operand k, a number or a column, holds for one row.
float glia_nki_row_value(const glia_nki_job_t *job, int k, int64_t row);

// The accumulator of a row of operand 0, in the instruction's engine.
float *glia_nki_accumulator(const glia_nki_job_t *job, int64_t row);

#endif
