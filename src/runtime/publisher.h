// Keeps this process's page of counters (analysis/monitor/page.h) up to date, for neuron-top and
// its kin.
//
// Nothing here fails, allocates, or calls the system after the start: without a page, each function
// returns at once. The caller holds the lock.
#ifndef GLIA_RUNTIME_PUBLISHER_H
#define GLIA_RUNTIME_PUBLISHER_H

#include "runtime/run.h"
#include "target/target.h"

// At the first tensor, when the target is fixed. If it cannot publish, it warns.
void glia_publisher_start(const glia_target_t *target);

// ---- Memory ----

// What a device's tensors now take. The first call for a device marks its core as in use.
void glia_publisher_tensors(int device, int64_t bytes);
void glia_publisher_host_memory(int64_t bytes);

// ---- Programs ----

// The executable stays where it is until it is unloaded.
void glia_publisher_load(const glia_executable_t *executable, uint64_t hash, int64_t bytes);
void glia_publisher_unload(const glia_executable_t *executable);

// ---- An execution: requested, then refused or else resumed and paused until it has ended ----

void glia_publisher_request(void);
void glia_publisher_refuse(void);
void glia_publisher_resume(const glia_run_t *run);
void glia_publisher_step(const glia_run_t *run,
                         const glia_instruction_t *instruction);  // before it
void glia_publisher_pause(void);
void glia_publisher_end(const glia_run_t *run);

// ---- Work outside the queue. Several threads' may overlap ----

void glia_publisher_work(int device, bool begins);

#endif
