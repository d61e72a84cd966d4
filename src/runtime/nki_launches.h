// NKI kernels in the queue. A launch is a closed kernel and the tensors of it that the views of a
// GLIA_OP_NKI instruction stand for. The caller holds the lock.
#ifndef GLIA_RUNTIME_NKI_LAUNCHES_H
#define GLIA_RUNTIME_NKI_LAUNCHES_H

#include "nki/machine.h"
#include "runtime/step.h"

// For the next run of any kernel: each gets other random numbers.
glia_nki_options_t glia_nki_next_options(int threads);

// Takes the kernel over, unless it fails. `tensors` lists the outputs and then the inputs; a tensor
// that is updated is in both parts.
glia_status_t glia_nki_launch_create(glia_nki_kernel_t *kernel, const int64_t *tensors,
                                     int output_count, int count, int64_t *out_launch);

// Its kernel is destroyed once the queue cannot hold it any more.
void glia_nki_launch_retire(int64_t launch);

// Queues the launch on the device addresses of its tensors.
glia_status_t glia_nki_launch_enqueue(int64_t launch, const void *const *addresses, bool lazy);

// Runs a GLIA_OP_NKI. After GLIA_PAUSED, `*machine` holds its state for the next call.
glia_status_t glia_nki_launch_run(const glia_job_t *job, int64_t deadline,
                                  glia_nki_machine_t **machine);

#endif
