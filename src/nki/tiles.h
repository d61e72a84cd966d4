// A tile: the elements of an operand where they lie in host memory. Instructions see them in
// row-major order, as `rows` of `width`, and move any run of them to or from dense arrays.
#ifndef GLIA_NKI_TILES_H
#define GLIA_NKI_TILES_H

#include "nki/dtypes.h"

enum { GLIA_NKI_MAX_DIMS = 8 };

typedef struct glia_nki_tile {
  char *data;  // NULL for an operand that is no view
  glia_nki_dtype_t dtype;
  int ndim;
  int64_t rows, width;
  int64_t count[GLIA_NKI_MAX_DIMS], stride[GLIA_NKI_MAX_DIMS];  // in elements, of any sign
} glia_nki_tile_t;

static inline int64_t glia_nki_tile_count(const glia_nki_tile_t *tile) {
  return tile->rows * tile->width;
}

// Merges dimensions, and leaves at least two. The functions below need that done.
void glia_nki_tile_simplify(glia_nki_tile_t *tile);

glia_nki_tile_t glia_nki_tile_dense(void *data, glia_nki_dtype_t dtype, int64_t rows,
                                    int64_t width);

// Where the run starts, if it is contiguous; or NULL.
void *glia_nki_tile_run(const glia_nki_tile_t *tile, int64_t first, int64_t count);

// The elements as they are.
void glia_nki_get_bytes(const glia_nki_tile_t *tile, int64_t first, int64_t count, void *out);
void glia_nki_put_bytes(const glia_nki_tile_t *tile, int64_t first, int64_t count, const void *in);

// Returns `scratch`, or the tile's own memory if that already holds the floats.
const float *glia_nki_get_floats(const glia_nki_tile_t *tile, int64_t first, int64_t count,
                                 float *scratch);
void glia_nki_put_floats(const glia_nki_tile_t *tile, int64_t first, int64_t count,
                         const float *in);

// The bits of any type, extended with zeros; the value of an integer; and the low bits of either.
void glia_nki_get_bits(const glia_nki_tile_t *tile, int64_t first, int64_t count, int64_t *out);
void glia_nki_get_integers(const glia_nki_tile_t *tile, int64_t first, int64_t count, int64_t *out);
void glia_nki_put_bits(const glia_nki_tile_t *tile, int64_t first, int64_t count,
                       const int64_t *in);

// Copies a run between tiles that do not overlap, through float32 if their types differ.
void glia_nki_copy(const glia_nki_tile_t *target, int64_t to, const glia_nki_tile_t *source,
                   int64_t from, int64_t count);

#endif
