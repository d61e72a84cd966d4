// The table of buffers: the storages that the host program knows, by handle. The caller holds the
// lock, except for the two functions about addresses.
#ifndef GLIA_RUNTIME_BUFFERS_H
#define GLIA_RUNTIME_BUFFERS_H

#include "runtime/failures.h"

typedef struct glia_buffer {
  int64_t bytes;
  void *memory;             // NULL until something needs it
  void (*release)(void *);  // for adopted memory
  void *release_context;
  glia_failure_t *failure;  // why its contents were not computed
  glia_failure_t *missed;   // why its latest update was skipped
  int32_t holds;            // by its owner, recordings and compiled graphs; 0 if the slot is free
  int32_t next_free;
  int device;
  int64_t born;  // how many programs had run
  bool unknown;  // a dry run passed over its contents (dry.h)
  bool zeroed;   // its memory is to start as zeros
  bool owned;    // the host program has not freed it
  bool charged;  // to its device's ledger; a capture's placeholders are not
} glia_buffer_t;

glia_buffer_t *glia_buffers_get(int32_t handle);

// Every handle is less. Needs no lock.
int32_t glia_buffers_slot_count(void);

static inline bool glia_buffer_has_contents(const glia_buffer_t *buffer) {
  return buffer->memory || buffer->failure || buffer->unknown || buffer->zeroed;
}

glia_status_t glia_buffers_create(int device, int64_t bytes, bool charged, int32_t *out_handle);

// The owner lets go.
void glia_buffers_disown(int32_t handle);

// Any other holder lets go.
void glia_buffers_drop(int32_t handle);

// Gives the buffer host memory if it has none.
glia_status_t glia_buffers_bind(glia_buffer_t *buffer);

void *glia_buffers_address(int32_t handle);

// The handle of the owned buffer that an address belongs to, or -1.
int32_t glia_buffers_locate(const void *address, int64_t *out_offset);

#endif
