// What all the runs of one context share. The caller holds the context's lock.
#ifndef GLIA_EXECUTOR_EXECUTOR_H
#define GLIA_EXECUTOR_EXECUTOR_H

#include "executor/inboxes.h"
#include "executor/nki_launches.h"
#include "memory/buffers.h"

typedef struct glia_executor {
  glia_trace_t *trace;
  glia_memory_t *memory;
  glia_origin_name_fn *origin_name;  // for messages
  int threads;
  glia_inboxes_t inboxes;
  glia_nki_launches_t launches;
} glia_executor_t;

#endif
