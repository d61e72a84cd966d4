// An opaque address is made up, not reserved:
//
//   bit 63  62  61..56         55  54..39        38..0
//       0   1   handle's top   1   handle's low  offset
//
// Bits 62 and 55 make it invalid on x86-64 and AArch64, so a stray dereference faults. Finding its
// buffer takes no search, and no address space is used up, whatever `ulimit -v` says.
#include "runtime/buffers.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/text.h"
#include "runtime/counters.h"
#include "runtime/devices.h"
#include "runtime/host_memory.h"
#include "runtime/watch.h"

enum { OFFSET_BITS = 39, LOW_BITS = 16, MAX_BUFFERS = 1 << 22, CHUNK = 1024 };
#define ADDRESS_MARK ((uint64_t)1 << 62 | (uint64_t)1 << 55)
#define MAX_BYTES (((int64_t)1 << OFFSET_BITS) - 1)

// Chunks never move, so that glia_buffers_locate needs no lock.
static glia_buffer_t *chunks[MAX_BUFFERS / CHUNK];
static _Atomic int32_t slot_count;
static int32_t first_free = -1;

glia_buffer_t *glia_buffers_get(int32_t handle) {
  return &chunks[handle / CHUNK][handle % CHUNK];
}

int32_t glia_buffers_slot_count(void) {
  return atomic_load_explicit(&slot_count, memory_order_acquire);
}

static glia_status_t add_slot(void) {
  int32_t handle = atomic_load_explicit(&slot_count, memory_order_relaxed);
  if (handle == MAX_BUFFERS) {
    return glia_fail(GLIA_OUT_OF_MEMORY, "there are %d tensors on the device, which is the limit",
                     MAX_BUFFERS);
  }
  if (!chunks[handle / CHUNK]) chunks[handle / CHUNK] = glia_alloc(CHUNK * sizeof(glia_buffer_t));
  if (!chunks[handle / CHUNK]) return GLIA_OUT_OF_MEMORY;
  glia_buffers_get(handle)->next_free = -1;
  first_free = handle;
  atomic_store_explicit(&slot_count, handle + 1, memory_order_release);
  return GLIA_OK;
}

glia_status_t glia_buffers_create(int device, int64_t bytes, bool charged, int32_t *out_handle) {
  if (first_free < 0) GLIA_TRY(add_slot());
  if (bytes < 0) return glia_fail(GLIA_OUT_OF_MEMORY, "a tensor's size overflows 64 bits");
  if (charged) GLIA_TRY(glia_devices_charge(device, bytes));
  if (bytes > MAX_BYTES) {
    char size[32];
    glia_format_bytes(size, bytes);
    if (glia_watching && charged) glia_watch_memory_passes(device, bytes, glia_caller.name);
    if (charged) glia_devices_refund(device, bytes);
    return glia_fail(GLIA_OUT_OF_MEMORY,
                     "out of memory: a tensor of %s is past the limit of 512 GiB for one", size);
  }
  glia_buffer_t *buffer = glia_buffers_get(first_free);
  *out_handle = first_free;
  first_free = buffer->next_free;
  *buffer = (glia_buffer_t){.bytes = bytes,
                            .holds = 1,
                            .device = device,
                            .born = glia_counters.programs_run,
                            .owned = true,
                            .charged = charged};
  if (glia_watching && charged) glia_watch_buffer_made(*out_handle);
  return GLIA_OK;
}

void glia_buffers_disown(int32_t handle) {
  if (glia_watching) glia_watch_buffer_freed(handle);
  glia_buffer_t *buffer = glia_buffers_get(handle);
  if (buffer->charged) glia_devices_refund(buffer->device, buffer->bytes);
  buffer->owned = false;
  glia_buffers_drop(handle);
}

void glia_buffers_drop(int32_t handle) {
  glia_buffer_t *buffer = glia_buffers_get(handle);
  if (--buffer->holds > 0) return;
  glia_failure_assign(&buffer->failure, NULL);
  glia_failure_assign(&buffer->missed, NULL);
  if (buffer->release) {
    buffer->release(buffer->release_context);
  } else {
    glia_host_give(buffer->memory, buffer->bytes);
  }
  buffer->next_free = first_free;
  first_free = handle;
}

glia_status_t glia_buffers_bind(glia_buffer_t *buffer) {
  if (buffer->memory) return GLIA_OK;
  buffer->memory = glia_host_take(buffer->bytes);
  if (!buffer->memory) return GLIA_OUT_OF_MEMORY;
  if (buffer->zeroed) memset(buffer->memory, 0, (size_t)buffer->bytes);
  return GLIA_OK;
}

void *glia_buffers_address(int32_t handle) {
  uint64_t low = (uint64_t)handle % (1 << LOW_BITS), top = (uint64_t)handle >> LOW_BITS;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it points at nothing
  return (void *)(uintptr_t)(ADDRESS_MARK | top << 56 | low << OFFSET_BITS);
}

int32_t glia_buffers_locate(const void *address, int64_t *out_offset) {
  uint64_t bits = (uintptr_t)address;
  int32_t handle = (int32_t)((bits >> 56 & 63) << LOW_BITS | (bits >> OFFSET_BITS & 0xffff));
  *out_offset = (int64_t)bits & MAX_BYTES;
  if ((bits & ADDRESS_MARK) != ADDRESS_MARK ||
      handle >= atomic_load_explicit(&slot_count, memory_order_acquire)) {
    return -1;
  }
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  return buffer->owned && *out_offset <= buffer->bytes ? handle : -1;
}
