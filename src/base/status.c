#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[GLIA_MESSAGE_BYTES];

// Messages quote settings and paths, which must not be able to drive a terminal.
static void format_text(char text[GLIA_MESSAGE_BYTES], const char *format, va_list arguments) {
  if (vsnprintf(text, GLIA_MESSAGE_BYTES, format, arguments) < 0) text[0] = '\0';
  for (char *c = text; *c; c++) {
    if (((unsigned char)*c < ' ' && *c != '\n') || *c == '\x7f') *c = '?';
  }
}

void glia_set_message(const char *format, ...) {
  char text[GLIA_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  format_text(text, format, arguments);
  va_end(arguments);
  memcpy(message, text, strlen(text) + 1);
}

const char *glia_message(void) {
  return message;
}

void glia_warn(const char *format, ...) {
  char text[GLIA_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  format_text(text, format, arguments);
  va_end(arguments);
  (void)fprintf(stderr, "glia: %s\n", text);
}
