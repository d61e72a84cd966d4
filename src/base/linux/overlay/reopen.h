// A process that enters the overlay late may hold real files open for writing already.
#ifndef GLIA_BASE_LINUX_OVERLAY_REOPEN_H
#define GLIA_BASE_LINUX_OVERLAY_REOPEN_H

#include "base/status.h"

// Opens and maps those files again, now through the overlay, in place. Redirected standard output
// and standard error stay as the user gave them.
glia_status_t glia_overlay_reopen_files(void);

#endif
