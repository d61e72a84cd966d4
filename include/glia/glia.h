// Glia's public C API. Everything in this header keeps working in later releases.
#ifndef GLIA_GLIA_H
#define GLIA_GLIA_H

#ifdef __cplusplus
extern "C" {
#endif

#define GLIA_API __attribute__((visibility("default")))

// What a call came to. After any value but GLIA_OK, glia_last_error() names the cause.
typedef enum glia_status {
  GLIA_OK = 0,
  GLIA_INVALID = 1,        // a bad argument or setting
  GLIA_OUT_OF_MEMORY = 2,  // of the emulated core, or of the host
  GLIA_BAD_INDEX = 3,      // queued work met an index that is out of range
  GLIA_BAD_VALUE = 4,      // queued work met another value that its operator refuses
  GLIA_UNSUPPORTED = 5,    // Glia has no implementation for these arguments
  GLIA_PAUSED = 6,         // long work stopped so that signals can be handled: call again
  GLIA_SYSTEM = 7,         // the operating system or the host program refused
} glia_status_t;

// The library's version, such as "0.1.0".
GLIA_API const char *glia_version(void);

// The message of this thread's latest failure. Valid until the thread's next call into Glia.
GLIA_API const char *glia_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
