// Finds or compiles the program for what the queue holds, and keeps it in the context's cache.
#ifndef GLIA_RUNTIME_PROGRAMS_H
#define GLIA_RUNTIME_PROGRAMS_H

#include "runtime/context.h"

void glia_programs_init(glia_context_t *context);

// For an ended recording. The executable is valid until the next call.
glia_status_t glia_programs_get(glia_context_t *context, const glia_recording_t *recording,
                                const glia_executable_t **out_executable);

// Keeps a program that was made for the source. It uses the program up, after a failure too.
glia_status_t glia_programs_add(glia_context_t *context, const glia_source_t *source,
                                glia_program_t *program);

#endif
