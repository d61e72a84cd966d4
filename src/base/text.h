// A string that grows as it is printed to. Zero is empty.
#ifndef GLIA_BASE_TEXT_H
#define GLIA_BASE_TEXT_H

#include "base/alloc.h"

typedef struct glia_text {
  GLIA_ARRAY(char) chars;
  bool out_of_memory;
} glia_text_t;

void glia_text_print(glia_text_t *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Prints a size the way people read it: "512 B", "1.50 GiB". The first gives two decimals.
void glia_format_bytes(char out[32], int64_t bytes);
void glia_format_bytes_rounded(char out[32], int64_t bytes, int decimals);

// Hands over the string, for glia_free, and leaves `text` empty.
glia_status_t glia_text_finish(glia_text_t *text, char **out_string);

#endif
