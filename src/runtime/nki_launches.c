#include "runtime/nki_launches.h"

#include <stdatomic.h>

#include "base/linux/headroom.h"
#include "runtime/buffers.h"
#include "runtime/capture.h"
#include "runtime/config.h"
#include "runtime/queue.h"

typedef struct launch {
  glia_nki_kernel_t *kernel;  // NULL if the slot is free
  int64_t *tensors;
  int output_count, count;
  bool retired;
} launch_t;

static GLIA_ARRAY(launch_t) launches;
static bool any_retired;

glia_nki_options_t glia_nki_next_options(int threads) {
  static _Atomic uint64_t runs;
  return (glia_nki_options_t){threads, atomic_fetch_add(&runs, 1), glia_headroom};
}

static void destroy_retired(void) {
  if (!any_retired || !glia_queue_is_empty()) return;
  for (int64_t i = 0; i < launches.count; i++) {
    if (!launches.items[i].retired) continue;
    glia_nki_kernel_destroy(launches.items[i].kernel);
    glia_free(launches.items[i].tensors);
    launches.items[i] = (launch_t){0};
  }
  any_retired = false;
}

static const launch_t *find(int64_t launch) {
  bool exists = launch >= 0 && launch < launches.count && launches.items[launch].kernel;
  if (!exists) glia_set_message("there is no such launch of an NKI kernel");
  return exists ? &launches.items[launch] : NULL;
}

glia_status_t glia_nki_launch_create(glia_nki_kernel_t *kernel, const int64_t *tensors,
                                     int output_count, int count, int64_t *out_launch) {
  for (int k = 0; k < count; k++) {
    GLIA_NKI_REQUIRE(tensors[k] >= 0 && tensors[k] < kernel->tensors.count,
                     "the kernel has no such tensor");
  }
  destroy_retired();
  int64_t slot = 0;
  while (slot < launches.count && launches.items[slot].kernel) slot++;
  if (slot == launches.count && !GLIA_PUSH(launches, (launch_t){0})) return GLIA_OUT_OF_MEMORY;
  int64_t *copy = glia_alloc((size_t)count * sizeof *copy);
  if (!copy) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < count; k++) copy[k] = tensors[k];
  launches.items[slot] = (launch_t){kernel, copy, output_count, count, false};
  *out_launch = slot;
  return GLIA_OK;
}

void glia_nki_launch_retire(int64_t launch) {
  if (!find(launch)) return;
  launches.items[launch].retired = any_retired = true;
  destroy_retired();
}

// Each view gets a buffer of its own in the graph; the recording merges them by handle.
static glia_status_t enqueue(glia_graph_t *graph, int64_t number, const void *const *addresses,
                             bool lazy) {
  const launch_t *launch = find(number);
  if (!launch) return GLIA_INVALID;
  glia_view_t *views = GLIA_ARENA_NEW(&graph->arena, glia_view_t, launch->count + 1);
  int32_t *handles = GLIA_ARENA_NEW(&graph->arena, int32_t, launch->count + 1);
  if (!views || !handles) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < launch->count; k++) {
    int64_t offset,
        bytes = glia_nki_bound_bytes(&launch->kernel->tensors.items[launch->tensors[k]]);
    handles[k] = glia_buffers_locate(addresses[k], &offset);
    GLIA_NKI_REQUIRE(handles[k] >= 0 && offset + bytes <= glia_buffers_get(handles[k])->bytes,
                     "a tensor of an NKI kernel reaches outside its storage");
    int32_t buffer = glia_graph_add_buffer(graph, glia_buffers_get(handles[k])->bytes, 0);
    views[k] = glia_view_contiguous(buffer, GLIA_U8, 1, &bytes);
    views[k].offset = offset;
  }
  glia_graph_append(graph, &(glia_instruction_t){.opcode = GLIA_OP_NKI,
                                                 .output_count = launch->output_count,
                                                 .view_count = launch->count,
                                                 .attribute_count = 1,
                                                 .origin = -1,
                                                 .views = views,
                                                 .attributes = &(glia_number_t){number}});
  if (graph->out_of_memory) return GLIA_OUT_OF_MEMORY;
  glia_addition_t addition = {.graph = graph, .handles = handles, .lazy = lazy};
  GLIA_TRY(glia_queue_make_room(&addition));
  return glia_queue_add(&addition);
}

glia_status_t glia_nki_launch_enqueue(int64_t launch, const void *const *addresses, bool lazy) {
  GLIA_NKI_REQUIRE(!glia_capture_current(), "an NKI kernel cannot be captured");
  destroy_retired();
  glia_graph_t graph = {0};
  glia_status_t status = enqueue(&graph, launch, addresses, lazy);
  glia_graph_release(&graph);
  return status;
}

static bool is_input(const launch_t *launch, int64_t tensor) {
  for (int k = launch->output_count; k < launch->count; k++) {
    if (launch->tensors[k] == tensor) return true;
  }
  return false;
}

static glia_status_t start(const glia_job_t *job, glia_nki_machine_t **machine) {
  const glia_instruction_t *instruction = job->step->instruction;
  const launch_t *launch = find(instruction->attributes[0].integer);
  if (!launch || launch->count != instruction->view_count) return GLIA_INVALID;
  GLIA_TRY(
      glia_nki_machine_create(launch->kernel, glia_nki_next_options(glia_config.threads), machine));
  for (int k = 0; k < launch->count; k++) {
    const glia_view_t *view = &instruction->views[k];
    bool is_output = k < launch->output_count;
    if (is_output && is_input(launch, launch->tensors[k])) continue;
    GLIA_TRY(glia_nki_machine_bind(*machine, launch->tensors[k], glia_job_data(job, view),
                                   glia_view_count(view), !is_output));
  }
  return GLIA_OK;
}

glia_status_t glia_nki_launch_run(const glia_job_t *job, int64_t deadline,
                                  glia_nki_machine_t **machine) {
  int64_t call = GLIA_NKI_NONE;
  glia_status_t status = *machine ? GLIA_OK : start(job, machine);
  if (status == GLIA_OK) status = glia_nki_machine_advance(*machine, deadline, &call);
  if (status == GLIA_PAUSED) return status;
  glia_nki_machine_destroy(*machine);
  *machine = NULL;
  GLIA_NKI_REQUIRE(call == GLIA_NKI_NONE, "a queued NKI kernel cannot call the host");
  return status;
}
