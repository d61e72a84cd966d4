// The private API for dry runs. runtime/dry.h says what they are.
#ifndef GLIA_API_DRY_H
#define GLIA_API_DRY_H

#include <stdbool.h>

#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

// False too if the settings cannot be read.
GLIA_API bool glia_is_dry(void);
GLIA_API bool glia_is_trial(void);

// If the environment asks for a dry run, keeps this process and its children from changing the
// user's files from now on (base/linux/overlay/overlay.h). Otherwise that begins when the settings
// are read.
GLIA_API glia_status_t glia_protect_files(void);

// Whether this run keeps the values of such a tensor when it is uploaded.
GLIA_API bool glia_keeps_upload(bool is_float, int64_t bytes);

// Stands for a write by the host that a dry run leaves out.
GLIA_API glia_status_t glia_buffer_forget(int32_t buffer);

// Whether the buffer is unknown, and no queued work writes it. It then reads as zeros.
GLIA_API bool glia_buffer_is_unknown(int32_t buffer);

#ifdef __cplusplus
}
#endif

#endif
