// Writes JSON to a text, without white space.
//
// Each call but glia_json_end adds one value: a member of the open object under `name`, or, if that
// is NULL, an element of the open array or the whole document. Commas come by themselves.
#ifndef GLIA_BASE_JSON_H
#define GLIA_BASE_JSON_H

#include "base/text.h"

// Opens an object with '{', or an array with '['.
void glia_json_begin(glia_text_t *json, const char *name, char bracket);

// Closes what is open, the innermost first: "}", or "]}" for an array and the object around it.
void glia_json_end(glia_text_t *json, const char *brackets);

void glia_json_null(glia_text_t *json, const char *name);
void glia_json_boolean(glia_text_t *json, const char *name, bool value);
void glia_json_integer(glia_text_t *json, const char *name, int64_t value);

// JSON has no infinity and no NaN, so those become null.
void glia_json_real(glia_text_t *json, const char *name, double value, int decimals);

// Bytes that are not ASCII pass as they are, for the reader to decode.
void glia_json_string(glia_text_t *json, const char *name, const char *value);

#endif
