#include "base/json.h"

#include <inttypes.h>
#include <math.h>

static void print_quoted(glia_text_t *json, const char *string) {
  glia_text_print(json, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    glia_text_print(json, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  }
  glia_text_print(json, "\"");
}

// No value ends in an opening bracket, so the last character tells whether this one is the first.
static void start_value(glia_text_t *json, const char *name) {
  char last = json->chars.count ? json->chars.items[json->chars.count - 1] : '[';
  if (last != '{' && last != '[') glia_text_print(json, ",");
  if (!name) return;
  print_quoted(json, name);
  glia_text_print(json, ":");
}

void glia_json_begin(glia_text_t *json, const char *name, char bracket) {
  start_value(json, name);
  glia_text_print(json, "%c", bracket);
}

void glia_json_end(glia_text_t *json, const char *brackets) {
  glia_text_print(json, "%s", brackets);
}

void glia_json_null(glia_text_t *json, const char *name) {
  start_value(json, name);
  glia_text_print(json, "null");
}

void glia_json_boolean(glia_text_t *json, const char *name, bool value) {
  start_value(json, name);
  glia_text_print(json, "%s", value ? "true" : "false");
}

void glia_json_integer(glia_text_t *json, const char *name, int64_t value) {
  start_value(json, name);
  glia_text_print(json, "%" PRId64, value);
}

void glia_json_real(glia_text_t *json, const char *name, double value, int decimals) {
  if (!isfinite(value)) {
    glia_json_null(json, name);
    return;
  }
  start_value(json, name);
  glia_text_print(json, "%.*f", decimals, value);
}

void glia_json_string(glia_text_t *json, const char *name, const char *value) {
  start_value(json, name);
  print_quoted(json, value);
}
