#include "executor/nki_launches.h"

#include "base/linux/headroom.h"

glia_nki_options_t glia_nki_next_options(glia_nki_launches_t *launches, int threads) {
  return (glia_nki_options_t){threads, atomic_fetch_add(&launches->runs, 1), glia_headroom};
}

glia_status_t glia_nki_launches_add(glia_nki_launches_t *launches, const glia_nki_launch_t *launch,
                                    int64_t *out_number) {
  for (int k = 0; k < launch->count; k++) {
    GLIA_NKI_REQUIRE(launch->tensors[k] >= 0 && launch->tensors[k] < launch->kernel->tensors.count,
                     "the kernel has no such tensor");
  }
  int64_t slot = 0;
  while (slot < launches->slots.count && launches->slots.items[slot].kernel) slot++;
  if (slot == launches->slots.count && !GLIA_PUSH(launches->slots, (glia_nki_launch_t){0})) {
    return GLIA_OUT_OF_MEMORY;
  }
  int64_t *tensors = glia_alloc((size_t)launch->count * sizeof *tensors);
  if (!tensors) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < launch->count; k++) tensors[k] = launch->tensors[k];
  launches->slots.items[slot] = *launch;
  launches->slots.items[slot].tensors = tensors;
  *out_number = slot;
  return GLIA_OK;
}

const glia_nki_launch_t *glia_nki_launches_find(const glia_nki_launches_t *launches,
                                                int64_t number) {
  if (number >= 0 && number < launches->slots.count && launches->slots.items[number].kernel) {
    return &launches->slots.items[number];
  }
  glia_set_message("there is no such launch of an NKI kernel");
  return NULL;
}

void glia_nki_launches_retire(glia_nki_launches_t *launches, int64_t number) {
  if (!glia_nki_launches_find(launches, number)) return;
  launches->slots.items[number].retired = launches->any_retired = true;
}

static void destroy(glia_nki_launch_t *launch) {
  glia_nki_kernel_destroy(launch->kernel);
  glia_free(launch->tensors);
  *launch = (glia_nki_launch_t){0};
}

void glia_nki_launches_sweep(glia_nki_launches_t *launches) {
  for (int64_t i = 0; i < launches->slots.count && launches->any_retired; i++) {
    if (launches->slots.items[i].retired) destroy(&launches->slots.items[i]);
  }
  launches->any_retired = false;
}

void glia_nki_launches_release(glia_nki_launches_t *launches) {
  for (int64_t i = 0; i < launches->slots.count; i++) {
    if (launches->slots.items[i].kernel) destroy(&launches->slots.items[i]);
  }
  glia_free(launches->slots.items);
}

static bool is_input(const glia_nki_launch_t *launch, int64_t tensor) {
  for (int k = launch->output_count; k < launch->count; k++) {
    if (launch->tensors[k] == tensor) return true;
  }
  return false;
}

static glia_status_t start(glia_nki_launches_t *launches, const glia_job_t *job, int threads,
                           glia_nki_machine_t **machine) {
  const glia_instruction_t *instruction = job->task->instruction;
  const glia_nki_launch_t *launch =
      glia_nki_launches_find(launches, instruction->attributes[0].integer);
  if (!launch || launch->count != instruction->view_count) return GLIA_INVALID;
  GLIA_TRY(
      glia_nki_machine_create(launch->kernel, glia_nki_next_options(launches, threads), machine));
  for (int k = 0; k < launch->count; k++) {
    const glia_view_t *view = &instruction->views[k];
    bool is_output = k < launch->output_count;
    if (is_output && is_input(launch, launch->tensors[k])) continue;
    GLIA_TRY(glia_nki_machine_bind(*machine, launch->tensors[k], glia_job_data(job, view),
                                   glia_view_count(view), !is_output));
  }
  return GLIA_OK;
}

glia_status_t glia_nki_launches_run(glia_nki_launches_t *launches, const glia_job_t *job,
                                    int threads, int64_t deadline, glia_nki_machine_t **machine) {
  int64_t call = GLIA_NKI_NONE;
  glia_status_t status = *machine ? GLIA_OK : start(launches, job, threads, machine);
  if (status == GLIA_OK) status = glia_nki_machine_advance(*machine, deadline, &call);
  if (status == GLIA_PAUSED) return status;
  glia_nki_machine_destroy(*machine);
  *machine = NULL;
  GLIA_NKI_REQUIRE(call == GLIA_NKI_NONE, "a queued NKI kernel cannot call the host");
  return status;
}
