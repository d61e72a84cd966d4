// Failures: a code travels up by return value, and its message waits in thread-local storage.
#ifndef GLIA_BASE_STATUS_H
#define GLIA_BASE_STATUS_H

#include "glia/glia.h"

enum { GLIA_MESSAGE_BYTES = 1024 };

// Sets this thread's message. The arguments may include the current message.
void glia_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *glia_message(void);

// Sets the message and evaluates to `code`: `return glia_fail(GLIA_INVALID, "...", ...);`
#define glia_fail(code, ...) (glia_set_message(__VA_ARGS__), (code))

// Returns from the calling function unless `call` succeeds.
#define GLIA_TRY(call)                      \
  do {                                      \
    glia_status_t tried_ = (call);          \
    if (tried_ != GLIA_OK) return (tried_); \
  } while (0)

// Writes "glia: <message>" as one line to standard error.
void glia_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
