// A context's memory: the table of buffers, which are the storages that the caller knows by handle;
// the ledgers that they count against; and the host memory behind them.
//
// The caller holds the context's lock, except where noted.
#ifndef GLIA_MEMORY_BUFFERS_H
#define GLIA_MEMORY_BUFFERS_H

#include "memory/devices.h"
#include "memory/failure.h"
#include "memory/host.h"

enum { GLIA_NO_HANDLE = -1, GLIA_MAX_BUFFERS = 1 << 22, GLIA_BUFFERS_PER_CHUNK = 1024 };

typedef struct glia_buffer {
  int64_t bytes;
  void *memory;             // NULL until something needs it
  void (*release)(void *);  // for adopted memory
  void *release_context;
  glia_failure_t *failure;     // why its contents were not computed
  glia_failure_t *missed;      // why its latest update was skipped
  struct glia_member *member;  // its place in a family of mirrors, which the runtime keeps
  int32_t holds;  // by its owner, recordings, compiled graphs and family; 0 if the slot is free
  int32_t next_free;
  int device;
  int64_t born;    // how many programs had run
  bool unknown;    // a dry run passed over its contents
  bool zeroed;     // its memory is to start as zeros
  bool owned;      // the caller has not freed it
  bool charged;    // to its device's ledger; a capture's placeholders are not
  bool announced;  // and not withdrawn
} glia_buffer_t;

// The subject of the events about buffers.
typedef struct glia_buffer_change {
  int32_t handle;
  int device;
  int64_t bytes;
} glia_buffer_change_t;

typedef struct glia_memory {
  glia_trace_t *trace;
  glia_devices_t devices;
  glia_host_memory_t host;
  _Atomic int32_t slot_count;  // every handle is less
  int32_t first_free;
  // Chunks never move, so that glia_buffers_locate needs no lock.
  glia_buffer_t *chunks[GLIA_MAX_BUFFERS / GLIA_BUFFERS_PER_CHUNK];
} glia_memory_t;

// `memory` must be zero.
void glia_memory_init(glia_memory_t *memory, glia_trace_t *trace);

// Frees the buffers that are left, too.
void glia_memory_release(glia_memory_t *memory);

static inline glia_buffer_t *glia_buffers_get(const glia_memory_t *memory, int32_t handle) {
  return &memory->chunks[handle / GLIA_BUFFERS_PER_CHUNK][handle % GLIA_BUFFERS_PER_CHUNK];
}

static inline bool glia_buffer_has_contents(const glia_buffer_t *buffer) {
  return buffer->memory || buffer->failure || buffer->unknown || buffer->zeroed;
}

glia_status_t glia_buffers_create(glia_memory_t *memory, int device, int64_t bytes, bool charged,
                                  int32_t *out_handle);

// These tell observers that a buffer has been made, and that it has been freed. They are apart from
// the making and freeing, since a compiled graph makes all its buffers at once, and announces each
// within the call that it belongs to.
void glia_buffers_announce(glia_memory_t *memory, int32_t handle);
void glia_buffers_withdraw(glia_memory_t *memory, int32_t handle);

// The owner lets go, which also withdraws the buffer.
void glia_buffers_disown(glia_memory_t *memory, int32_t handle);

// Any other holder lets go.
void glia_buffers_drop(glia_memory_t *memory, int32_t handle);

// Gives the buffer host memory if it has none.
glia_status_t glia_buffers_bind(glia_memory_t *memory, glia_buffer_t *buffer);

// These two need no lock. The second gives the owned buffer that an address belongs to, or -1.
void *glia_buffers_address(int32_t handle);
int32_t glia_buffers_locate(const glia_memory_t *memory, const void *address, int64_t *out_offset);

#endif
