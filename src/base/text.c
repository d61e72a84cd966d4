#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void glia_text_print(glia_text_t *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (length < 0 || !GLIA_RESERVE(text->chars, length + 1)) {
    text->out_of_memory = true;
    return;
  }
  va_start(arguments, format);
  (void)vsnprintf(text->chars.items + text->chars.count, (size_t)length + 1, format, arguments);
  va_end(arguments);
  text->chars.count += length;
}

void glia_format_bytes_rounded(char out[32], int64_t bytes, int decimals) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024 && unit + 1 < GLIA_COUNT(units); unit++) amount /= 1024;
  (void)snprintf(out, 32, "%.*f %s", unit ? decimals : 0, amount, units[unit]);
}

void glia_format_bytes(char out[32], int64_t bytes) {
  glia_format_bytes_rounded(out, bytes, 2);
}

glia_status_t glia_text_finish(glia_text_t *text, char **out_string) {
  bool complete = !text->out_of_memory && GLIA_PUSH(text->chars, '\0');
  if (!complete) glia_free(text->chars.items);
  *out_string = complete ? text->chars.items : NULL;
  *text = (glia_text_t){0};
  return complete ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}
