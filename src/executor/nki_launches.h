// NKI kernels in programs. A launch is a closed kernel and the tensors of it that the views of a
// GLIA_OP_NKI instruction stand for.
#ifndef GLIA_EXECUTOR_NKI_LAUNCHES_H
#define GLIA_EXECUTOR_NKI_LAUNCHES_H

#include <stdatomic.h>

#include "executor/task.h"
#include "nki/machine.h"

typedef struct glia_nki_launch {
  glia_nki_kernel_t *kernel;  // NULL if the slot is free
  int64_t *tensors;           // the outputs and then the inputs; one that is updated is in both
  int output_count, count;
  bool retired;
} glia_nki_launch_t;

// Zero is empty.
typedef struct glia_nki_launches {
  GLIA_ARRAY(glia_nki_launch_t) slots;
  bool any_retired;
  _Atomic uint64_t runs;
} glia_nki_launches_t;

// For the next run of any kernel: each gets other random numbers. Needs no lock.
glia_nki_options_t glia_nki_next_options(glia_nki_launches_t *launches, int threads);

// Takes the kernel over, unless it fails, and copies the list of tensors.
glia_status_t glia_nki_launches_add(glia_nki_launches_t *launches, const glia_nki_launch_t *launch,
                                    int64_t *out_number);

// NULL, with the message set, if there is no such launch.
const glia_nki_launch_t *glia_nki_launches_find(const glia_nki_launches_t *launches,
                                                int64_t number);

// A retired launch may still be in a recording. The sweep destroys it, once none can be.
void glia_nki_launches_retire(glia_nki_launches_t *launches, int64_t number);
void glia_nki_launches_sweep(glia_nki_launches_t *launches);

void glia_nki_launches_release(glia_nki_launches_t *launches);

// Runs a GLIA_OP_NKI. After GLIA_PAUSED, `*machine` holds its state for the next call.
glia_status_t glia_nki_launches_run(glia_nki_launches_t *launches, const glia_job_t *job,
                                    int threads, int64_t deadline, glia_nki_machine_t **machine);

#endif
