// An opaque address is made up, not reserved:
//
//   bit 63  62  61..56         55  54..39        38..0
//       0   1   handle's top   1   handle's low  offset
//
// Bits 62 and 55 make it invalid on x86-64 and AArch64, so a stray dereference faults. Finding its
// buffer takes no search, and no address space is used up, whatever `ulimit -v` says.
#include "memory/buffers.h"

#include "base/text.h"

enum { OFFSET_BITS = 39, LOW_BITS = 16 };
#define ADDRESS_MARK ((uint64_t)1 << 62 | (uint64_t)1 << 55)
#define MAX_BYTES (((int64_t)1 << OFFSET_BITS) - 1)

void glia_memory_init(glia_memory_t *memory, glia_trace_t *trace) {
  memory->trace = memory->host.trace = trace;
  memory->first_free = GLIA_NO_HANDLE;
}

void glia_memory_release(glia_memory_t *memory) {
  for (int32_t handle = 0; handle < memory->slot_count; handle++) {
    while (glia_buffers_get(memory, handle)->holds > 0) glia_buffers_drop(memory, handle);
  }
  for (int c = 0; c < GLIA_COUNT(memory->chunks); c++) glia_free(memory->chunks[c]);
  glia_host_release(&memory->host);
}

static glia_status_t add_slot(glia_memory_t *memory) {
  int32_t handle = atomic_load_explicit(&memory->slot_count, memory_order_relaxed);
  if (handle == GLIA_MAX_BUFFERS) {
    return glia_fail(GLIA_OUT_OF_MEMORY, "there are %d tensors on the device, which is the limit",
                     GLIA_MAX_BUFFERS);
  }
  glia_buffer_t **chunk = &memory->chunks[handle / GLIA_BUFFERS_PER_CHUNK];
  if (!*chunk) *chunk = glia_alloc(GLIA_BUFFERS_PER_CHUNK * sizeof **chunk);
  if (!*chunk) return GLIA_OUT_OF_MEMORY;
  glia_buffers_get(memory, handle)->next_free = GLIA_NO_HANDLE;
  memory->first_free = handle;
  atomic_store_explicit(&memory->slot_count, handle + 1, memory_order_release);
  return GLIA_OK;
}

static glia_status_t refuse_too_large(glia_memory_t *memory, int device, int64_t bytes,
                                      bool charged) {
  if (charged) {
    glia_trace_notify(memory->trace, GLIA_EVENT_BUFFER_TOO_LARGE,
                      &(glia_buffer_change_t){GLIA_NO_HANDLE, device, bytes});
    glia_devices_refund(&memory->devices, device, bytes);
  }
  char size[32];
  glia_format_bytes(size, bytes);
  return glia_fail(GLIA_OUT_OF_MEMORY,
                   "out of memory: a tensor of %s is past the limit of 512 GiB for one", size);
}

glia_status_t glia_buffers_create(glia_memory_t *memory, int device, int64_t bytes, bool charged,
                                  int32_t *out_handle) {
  if (memory->first_free == GLIA_NO_HANDLE) GLIA_TRY(add_slot(memory));
  if (bytes < 0) return glia_fail(GLIA_OUT_OF_MEMORY, "a tensor's size overflows 64 bits");
  if (charged) GLIA_TRY(glia_devices_charge(&memory->devices, device, bytes));
  if (bytes > MAX_BYTES) return refuse_too_large(memory, device, bytes, charged);
  *out_handle = memory->first_free;
  glia_buffer_t *buffer = glia_buffers_get(memory, *out_handle);
  memory->first_free = buffer->next_free;
  *buffer = (glia_buffer_t){.bytes = bytes,
                            .holds = 1,
                            .device = device,
                            .born = memory->trace->counters.programs_run,
                            .owned = true,
                            .charged = charged};
  return GLIA_OK;
}

static void notify(const glia_memory_t *memory, glia_event_t event, int32_t handle) {
  const glia_buffer_t *buffer = glia_buffers_get(memory, handle);
  glia_trace_notify(memory->trace, event,
                    &(glia_buffer_change_t){handle, buffer->device, buffer->bytes});
}

void glia_buffers_announce(glia_memory_t *memory, int32_t handle) {
  glia_buffers_get(memory, handle)->announced = true;
  notify(memory, GLIA_EVENT_BUFFER_MADE, handle);
}

void glia_buffers_withdraw(glia_memory_t *memory, int32_t handle) {
  glia_buffer_t *buffer = glia_buffers_get(memory, handle);
  if (buffer->announced) notify(memory, GLIA_EVENT_BUFFER_FREED, handle);
  buffer->announced = false;
}

void glia_buffers_disown(glia_memory_t *memory, int32_t handle) {
  glia_buffer_t *buffer = glia_buffers_get(memory, handle);
  if (buffer->charged) glia_devices_refund(&memory->devices, buffer->device, buffer->bytes);
  glia_buffers_withdraw(memory, handle);
  buffer->owned = false;
  glia_buffers_drop(memory, handle);
}

void glia_buffers_drop(glia_memory_t *memory, int32_t handle) {
  glia_buffer_t *buffer = glia_buffers_get(memory, handle);
  if (--buffer->holds > 0) return;
  glia_failure_assign(&buffer->failure, NULL);
  glia_failure_assign(&buffer->missed, NULL);
  if (buffer->release) {
    buffer->release(buffer->release_context);
  } else {
    glia_host_give(&memory->host, buffer->memory, buffer->bytes);
  }
  buffer->next_free = memory->first_free;
  memory->first_free = handle;
}

glia_status_t glia_buffers_bind(glia_memory_t *memory, glia_buffer_t *buffer) {
  if (buffer->memory) return GLIA_OK;
  buffer->memory = glia_host_take(&memory->host, buffer->bytes);
  if (!buffer->memory) return GLIA_OUT_OF_MEMORY;
  if (buffer->zeroed) memset(buffer->memory, 0, (size_t)buffer->bytes);
  return GLIA_OK;
}

void *glia_buffers_address(int32_t handle) {
  uint64_t low = (uint64_t)handle % (1 << LOW_BITS), top = (uint64_t)handle >> LOW_BITS;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it points at nothing
  return (void *)(uintptr_t)(ADDRESS_MARK | top << 56 | low << OFFSET_BITS);
}

int32_t glia_buffers_locate(const glia_memory_t *memory, const void *address, int64_t *out_offset) {
  uint64_t bits = (uintptr_t)address;
  int32_t handle = (int32_t)((bits >> 56 & 63) << LOW_BITS | (bits >> OFFSET_BITS & 0xffff));
  *out_offset = (int64_t)bits & MAX_BYTES;
  if ((bits & ADDRESS_MARK) != ADDRESS_MARK ||
      handle >= atomic_load_explicit(&memory->slot_count, memory_order_acquire)) {
    return -1;
  }
  const glia_buffer_t *buffer = glia_buffers_get(memory, handle);
  return buffer->owned && *out_offset <= buffer->bytes ? handle : -1;
}
