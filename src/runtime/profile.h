// Time per kernel, for GLIA_PROFILE=1. The table goes to standard error when the process exits.
#ifndef GLIA_RUNTIME_PROFILE_H
#define GLIA_RUNTIME_PROFILE_H

#include "graph/instruction.h"

// The caller holds the lock.
void glia_profile_add(const glia_instruction_t *instruction, int64_t nanoseconds);

#endif
