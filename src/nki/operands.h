// From an instruction's operands to a job's tiles: binding memory at first use, following run-time
// offsets, and copying any input that an output would overwrite.
#ifndef GLIA_NKI_OPERANDS_H
#define GLIA_NKI_OPERANDS_H

#include "nki/job.h"

// Begins the job. Even after a failure it must be ended.
glia_status_t glia_nki_find_operands(glia_nki_job_t *job);

// After the instruction has run: puts the outputs that are indirect() views in their places.
void glia_nki_scatter_outputs(const glia_nki_job_t *job);

#endif
