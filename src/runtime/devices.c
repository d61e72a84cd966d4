#include "runtime/devices.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/publisher.h"
#include "runtime/watch.h"

typedef struct device {
  glia_ledger_t ledger;
  glia_ledger_t *neighbor;  // of the device that has the same HBM stack (at LNC 1), if any
} device_t;

static struct {
  int charged_devices;         // 0 until the first charge, then target.device_count
  int local_rank, local_size;  // 0 ranks outside a process group
  int64_t usable_bytes;
  glia_target_t target;
  device_t devices[GLIA_MAX_CORES];
} state;

static glia_status_t read_settings(void) {
  if (glia_devices_in_use()) return GLIA_OK;
  glia_target_t *target = &state.target;
  GLIA_TRY(glia_target_from_settings(target));
  if (state.local_size)
    GLIA_TRY(glia_target_assign_rank(target, state.local_rank, state.local_size));
  state.usable_bytes = glia_instance_usable_bytes(target->instance);
  device_t *first_of_stack[GLIA_MAX_CORES] = {0};
  for (int i = 0; i < target->device_count; i++) {
    device_t *device = &state.devices[i], **first = &first_of_stack[glia_target_stack(target, i)];
    device->neighbor = NULL;
    if (*first) {
      device->neighbor = &(*first)->ledger;
      (*first)->neighbor = &device->ledger;
    } else {
      *first = device;
    }
  }
  return GLIA_OK;
}

bool glia_devices_in_use(void) {
  return state.charged_devices > 0;
}

glia_status_t glia_devices_target(const glia_target_t **out_target) {
  *out_target = &state.target;
  return read_settings();
}

glia_status_t glia_devices_ledger(int device, glia_ledger_t **out_ledger) {
  GLIA_TRY(read_settings());
  if (device < 0 || device >= state.target.device_count) {
    return glia_fail(GLIA_INVALID,
                     "there is no device neuron:%d; this process sees %d of the cores of %s "
                     "(set by GLIA_TARGET, NEURON_RT_VISIBLE_CORES and NEURON_RT_NUM_CORES)",
                     device, state.target.device_count, state.target.instance->name);
  }
  *out_ledger = &state.devices[device].ledger;
  return GLIA_OK;
}

glia_status_t glia_devices_take_core(int local_rank, int local_size, int *out_core) {
  glia_target_t target;
  GLIA_TRY(glia_target_from_settings(&target));
  GLIA_TRY(glia_target_assign_rank(&target, local_rank, local_size));
  bool again = state.local_rank == local_rank && state.local_size == local_size;
  *out_core = glia_devices_in_use() && !again ? -1 : target.cores[local_rank];
  if (*out_core >= 0) {
    state.local_rank = local_rank;
    state.local_size = local_size;
  }
  return GLIA_OK;
}

static int64_t limit_of(const device_t *device) {
  return state.usable_bytes - (device->neighbor ? glia_ledger_reserved(device->neighbor) : 0);
}

int64_t glia_devices_room(int device) {
  const device_t *own = &state.devices[device];
  return glia_max(0, limit_of(own) - glia_ledger_reserved(&own->ledger));
}

static bool try_charge(device_t *device, int64_t bytes) {
  return bytes <= state.usable_bytes &&
         glia_ledger_charge(&device->ledger, bytes, limit_of(device));
}

// The smallest instance on which the device's tensors and one more would fit, or NULL.
static const glia_instance_t *instance_that_fits(const device_t *device, int64_t bytes) {
  for (int i = 0; i < glia_instance_count; i++) {
    int64_t usable = glia_instance_usable_bytes(&glia_instances[i]);
    if (bytes <= usable && glia_ledger_needed(&device->ledger, bytes) <= usable) {
      return &glia_instances[i];
    }
  }
  return NULL;
}

static glia_status_t out_of_memory(int index, int64_t bytes) {
  const device_t *device = &state.devices[index];
  char wanted[32], held[32], usable[32];
  glia_format_bytes(wanted, bytes);
  glia_format_bytes(held, glia_ledger_reserved(&device->ledger));
  glia_format_bytes(usable, state.usable_bytes);
  glia_set_message(
      "neuron:%d is out of memory: tried to allocate %s with %s in use, and a core of %s has %s "
      "for tensors.",
      index, wanted, held, state.target.instance->name, usable);

  const glia_instance_t *fits = instance_that_fits(device, bytes);
  if (!fits) return GLIA_OUT_OF_MEMORY;
  if (glia_instance_usable_bytes(fits) <= state.usable_bytes) {
    glia_format_bytes(held, state.usable_bytes - limit_of(device));
    return glia_fail(GLIA_OUT_OF_MEMORY,
                     "%s The core that shares this memory holds %s of it; with "
                     "NEURON_LOGICAL_NC_CONFIG=2 no core shares.",
                     glia_message(), held);
  }
  if (fits->chip->stack_bytes == 0) {
    return glia_fail(GLIA_OUT_OF_MEMORY,
                     "%s No Trainium core has enough; GLIA_TARGET=host lifts the limit.",
                     glia_message());
  }
  glia_format_bytes(usable, glia_instance_usable_bytes(fits));
  return glia_fail(GLIA_OUT_OF_MEMORY,
                   "%s So far it would fit GLIA_TARGET=%s (%s a core); GLIA_TARGET=host lifts the "
                   "limit.",
                   glia_message(), fits->name, usable);
}

// Like AWS's allocator, gives up the unused segments before it gives up.
__attribute__((cold)) static glia_status_t retry_charge(int index, int64_t bytes) {
  device_t *device = &state.devices[index];
  device->ledger.retries++;
  glia_ledger_release_segments(&device->ledger);
  if (device->neighbor) glia_ledger_release_segments(device->neighbor);
  if (try_charge(device, bytes)) return GLIA_OK;
  // A check goes on, to find the true peak.
  if (glia_watching && bytes <= INT64_MAX / 8 &&
      glia_ledger_charge(&device->ledger, bytes, INT64_MAX / 2)) {
    return GLIA_OK;
  }
  device->ledger.failures++;
  return out_of_memory(index, bytes);
}

static void publish(int device) {
  const glia_ledger_t *ledger = &state.devices[device].ledger;
  glia_publisher_tensors(device, ledger->stats[GLIA_LEDGER_ALLOCATED][GLIA_LEDGER_ALL].current);
}

glia_status_t glia_devices_charge(int device, int64_t bytes) {
  if (device < 0 || device >= state.charged_devices) {
    glia_ledger_t *ledger;
    GLIA_TRY(glia_devices_ledger(device, &ledger));
    state.charged_devices = state.target.device_count;
    glia_publisher_start(&state.target);
  }
  if (bytes < 0) return glia_fail(GLIA_INVALID, "cannot allocate %" PRId64 " bytes", bytes);
  if (bytes > 0) {
    state.devices[device].ledger.requests++;
    if (!try_charge(&state.devices[device], bytes)) GLIA_TRY(retry_charge(device, bytes));
  }
  publish(device);
  return GLIA_OK;
}

void glia_devices_refund(int device, int64_t bytes) {
  if (bytes > 0) glia_ledger_refund(&state.devices[device].ledger, bytes);
  publish(device);
}

void glia_devices_reset(void) {
  memset(&state, 0, sizeof state);
}
