// Follows what each core would hold, to find the peak and the lines that it comes from.
#ifndef GLIA_ANALYSIS_CHECK_PEAK_H
#define GLIA_ANALYSIS_CHECK_PEAK_H

#include "runtime/context.h"

void glia_peak_note_made(glia_context_t *context, const glia_buffer_change_t *buffer);
void glia_peak_note_freed(glia_context_t *context, const glia_buffer_change_t *buffer);

// Memory that Trainium needs and Glia does not: for a moment, or for as long as a buffer lives.
void glia_peak_add_briefly(glia_context_t *context, int device, int64_t bytes, const char *name);
void glia_peak_add_to_buffer(glia_context_t *context, int32_t handle, int64_t bytes,
                             const char *name);

#endif
