// The page of counters that a process publishes for the monitoring tools. Version 1.
//
// The file is this structure, in the machine's byte order. Its identity is written before anyone
// can find it. Every word after that is stored whole and makes sense on its own, so there is no
// lock: a reader never waits for the process, nor the process for a reader.
#ifndef GLIA_ANALYSIS_MONITOR_PAGE_H
#define GLIA_ANALYSIS_MONITOR_PAGE_H

#include <stdatomic.h>

#include "base/status.h"
#include "target/target.h"

#define GLIA_PAGE_MAGIC "gliacntr"

enum { GLIA_PAGE_VERSION = 1, GLIA_PAGE_PROGRAMS = 512, GLIA_PAGE_TAG_BYTES = 256 };

// Latencies are counted in 32 buckets for each power of two, from 512 ns to 36 minutes.
enum { GLIA_LOG2_BUCKETS_PER_OCTAVE = 5, GLIA_LOG2_FIRST_BUCKET = 9, GLIA_BUCKETS = 1024 };

typedef enum glia_outcome {
  GLIA_OUTCOME_COMPLETED,
  GLIA_OUTCOME_FAILED,         // on its data, in a host call or in an NKI kernel
  GLIA_OUTCOME_OUT_OF_MEMORY,  // of the host, for some of its work
  GLIA_OUTCOME_NOT_STARTED,
  GLIA_OUTCOMES,
} glia_outcome_t;

typedef struct glia_page_identity {
  char magic[8];
  int64_t version;
  int64_t started_ns;  // of glia_clock_ns, like every time here
  int64_t lnc, cores_per_chip;
  char instance[32];  // empty for a tool, which only watches
  char library[32];   // Glia's version
  char tag[GLIA_PAGE_TAG_BYTES];
} glia_page_identity_t;

typedef struct glia_page_core {
  int64_t in_use;  // 1 once a tensor has been on it
  int64_t tensor_bytes;
  int64_t busy;    // see glia_page_busy
  uint64_t flops;  // of the matrix products that have ended; it wraps
} glia_page_core_t;

typedef struct glia_page_program {
  int64_t id;  // from 1 and never reused; 0 in a free row. Stored last, and cleared first
  uint64_t hash;
  int64_t core;  // that it last began on
  int64_t instructions, code_bytes, scratch_bytes;
  uint64_t runs;
} glia_page_program_t;

typedef struct glia_page {
  glia_page_identity_t identity;
  int64_t host_bytes;  // behind tensors and the running program
  int64_t running;     // a program's id, or 0
  uint64_t outcomes[GLIA_OUTCOMES];
  glia_page_core_t cores[GLIA_MAX_CORES];
  uint64_t total_latency[GLIA_BUCKETS], device_latency[GLIA_BUCKETS];
  glia_page_program_t programs[GLIA_PAGE_PROGRAMS];
} glia_page_t;

// Orders a row's id and its other words. ThreadSanitizer has no fences, and sees only one process.
static inline void glia_page_fence(void) {
#ifndef __SANITIZE_THREAD__
  atomic_thread_fence(memory_order_acq_rel);
#endif
}

// A core's busy time in one word, which stays right while a long kernel runs. The low bit says that
// the core is at work, and the reader then adds its own clock to the rest.
static inline int64_t glia_page_busy(int64_t nanoseconds, bool working, int64_t now) {
  return working ? (nanoseconds - now) * 2 + 1 : nanoseconds * 2;
}

static inline int64_t glia_page_busy_ns(int64_t busy, int64_t now) {
  return (busy >> 1) + (busy & 1 ? now : 0);
}

static inline int glia_page_bucket(int64_t nanoseconds) {
  uint64_t time = (uint64_t)glia_max(nanoseconds, 1 << GLIA_LOG2_FIRST_BUCKET);
  int shift = 63 - __builtin_clzll(time) - GLIA_LOG2_BUCKETS_PER_OCTAVE;
  // The leading bit, which stays among the steps, stands for one octave.
  int64_t octave = shift + GLIA_LOG2_BUCKETS_PER_OCTAVE - GLIA_LOG2_FIRST_BUCKET - 1;
  int64_t bucket = octave * (1 << GLIA_LOG2_BUCKETS_PER_OCTAVE) + (int64_t)(time >> shift);
  return (int)glia_min(bucket, GLIA_BUCKETS - 1);
}

// The middle of a bucket, which is within 1.6% of all that it counts.
double glia_page_bucket_seconds(int bucket);

// `target` is NULL for a tool. The tag is NEURON_PROCESS_TAG, or else the process's id.
void glia_page_identify(glia_page_identity_t *identity, const glia_target_t *target);

// Copies `bytes` at `source`, an aligned page that its process may be writing to. Fails, naming the
// fault, unless the copy is a page of this version with every index and size in range.
glia_status_t glia_page_read(const volatile void *source, int64_t bytes, glia_page_t *out_page);

#endif
