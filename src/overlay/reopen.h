// A process that enters the overlay late may hold real files open for writing already.
#ifndef GLIA_OVERLAY_REOPEN_H
#define GLIA_OVERLAY_REOPEN_H

#include "base/status.h"

// Opens and maps those files again, now through the overlay, in place. Descriptors that the process
// inherited, such as a redirected standard output, stay as its user gave them.
glia_status_t glia_overlay_reopen_files(void);

#endif
