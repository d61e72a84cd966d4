// Running a row kernel along any dimension of a tensor: the dimension is moved last, through a
// copy if the strides do not allow otherwise.
#ifndef GLIA_LOWER_ROWS_H
#define GLIA_LOWER_ROWS_H

#include "lower/builder.h"

// The matrix that has a row for each run of `view` along `dim`.
glia_view_t glia_rows_read(glia_builder_t *b, const glia_view_t *view, int dim);

// The same, to be written. Then call glia_rows_written.
glia_view_t glia_rows_to_write(glia_builder_t *b, const glia_view_t *view, int dim);
void glia_rows_written(glia_builder_t *b, const glia_view_t *view, int dim,
                       const glia_view_t *matrix);

#endif
