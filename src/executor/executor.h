// What all the runs of one context share. The caller holds the context's lock.
#ifndef GLIA_EXECUTOR_EXECUTOR_H
#define GLIA_EXECUTOR_EXECUTOR_H

#include "base/crew.h"
#include "executor/host_call.h"
#include "executor/inboxes.h"
#include "executor/nki_launches.h"
#include "executor/task.h"
#include "executor/team_account.h"
#include "memory/buffers.h"

// Is offered each task that comes from a marked instruction (executor/recording.h), with the crew
// that is to run it, if any. True if it has done the job.
typedef bool glia_stand_in_fn(void *context, int mark, const glia_job_t *job, glia_crew_t *crew);

typedef struct glia_executor {
  glia_trace_t *trace;
  glia_memory_t *memory;
  glia_origin_name_fn *origin_name;  // for messages
  int threads;
  glia_team_account_t team_account;
  glia_inboxes_t inboxes;
  glia_nki_launches_t launches;
  const glia_host_call_t *host_product;  // for GLIA_PRODUCT_ON_HOST, if the framework offers one
  glia_stand_in_fn *stand_in;            // set by whoever marks instructions
  void *stand_in_context;
} glia_executor_t;

#endif
