// The sizes are the defaults of AWS's allocator. A request under 1 MiB comes from 2 MiB segments,
// one up to 16 MiB from 64 MiB segments, and a larger one gets its own, aligned to 2 MiB. The first
// two kinds are rounded up to one of four steps per power of two, and to at least 256 bytes.
#include "memory/ledger.h"

enum { MIB = 1 << 20, MIN_BLOCK = 256, LOG2_STEPS = 2 };
enum { SMALL, MEDIUM, LARGE };

static const struct {
  int64_t segment;
  glia_ledger_pool_t pool;
} size_classes[GLIA_LEDGER_SIZE_CLASSES] = {
    [SMALL] = {(int64_t)2 * MIB, GLIA_LEDGER_SMALL},
    [MEDIUM] = {(int64_t)64 * MIB, GLIA_LEDGER_LARGE},
    [LARGE] = {(int64_t)2 * MIB, GLIA_LEDGER_LARGE},
};

static int64_t align(int64_t bytes, int64_t power_of_two) {
  return (bytes + power_of_two - 1) & -power_of_two;
}

static int size_class_of(int64_t bytes) {
  if (bytes < MIB) return SMALL;
  return bytes <= (int64_t)16 * MIB ? MEDIUM : LARGE;
}

static int64_t rounded(int64_t bytes, int size_class) {
  if (size_class == LARGE) return align(bytes, size_classes[LARGE].segment);
  if (bytes <= MIN_BLOCK) return MIN_BLOCK;
  int log2 = 63 - __builtin_clzll((unsigned long long)bytes);
  return align(bytes, (int64_t)1 << (log2 - LOG2_STEPS));
}

static inline void stat_add(glia_ledger_stat_t *stat, int64_t bytes) {
  stat->current += bytes;
  stat->allocated += bytes;
  stat->peak = glia_max(stat->peak, stat->current);
}

static inline void stat_remove(glia_ledger_stat_t *stat, int64_t bytes) {
  stat->current -= bytes;
  stat->freed += bytes;
}

static inline void add(glia_ledger_stat_t *pools, int size_class, int64_t bytes) {
  stat_add(&pools[GLIA_LEDGER_ALL], bytes);
  stat_add(&pools[size_classes[size_class].pool], bytes);
}

static inline void subtract(glia_ledger_stat_t *pools, int size_class, int64_t bytes) {
  stat_remove(&pools[GLIA_LEDGER_ALL], bytes);
  stat_remove(&pools[size_classes[size_class].pool], bytes);
}

bool glia_ledger_charge(glia_ledger_t *ledger, int64_t bytes, int64_t limit) {
  int size_class = size_class_of(bytes);
  int64_t block = rounded(bytes, size_class);
  int64_t allocated = ledger->classes[size_class].allocated + block;
  int64_t lacking = allocated - ledger->classes[size_class].reserved;
  if (lacking > 0) {
    int64_t growth = align(lacking, size_classes[size_class].segment);
    if (glia_ledger_reserved(ledger) + growth > limit) return false;
    ledger->classes[size_class].reserved += growth;
    add(ledger->stats[GLIA_LEDGER_RESERVED], size_class, growth);
  }
  ledger->classes[size_class].allocated = allocated;
  add(ledger->stats[GLIA_LEDGER_ALLOCATED], size_class, block);
  add(ledger->stats[GLIA_LEDGER_ACTIVE], size_class, bytes);
  return true;
}

void glia_ledger_refund(glia_ledger_t *ledger, int64_t bytes) {
  int size_class = size_class_of(bytes);
  int64_t block = rounded(bytes, size_class);
  ledger->classes[size_class].allocated -= block;
  subtract(ledger->stats[GLIA_LEDGER_ALLOCATED], size_class, block);
  subtract(ledger->stats[GLIA_LEDGER_ACTIVE], size_class, bytes);
  ledger->frees++;
}

int64_t glia_ledger_block(int64_t bytes, glia_ledger_pool_t *out_pool) {
  *out_pool = size_classes[size_class_of(bytes)].pool;
  return rounded(bytes, size_class_of(bytes));
}

int64_t glia_ledger_needed(const glia_ledger_t *ledger, int64_t bytes) {
  int64_t needed = 0;
  for (int i = 0; i < GLIA_LEDGER_SIZE_CLASSES; i++) {
    int64_t extra = i == size_class_of(bytes) ? rounded(bytes, i) : 0;
    needed += align(ledger->classes[i].allocated + extra, size_classes[i].segment);
  }
  return needed;
}

void glia_ledger_release_segments(glia_ledger_t *ledger) {
  for (int i = 0; i < GLIA_LEDGER_SIZE_CLASSES; i++) {
    int64_t in_use = align(ledger->classes[i].allocated, size_classes[i].segment);
    subtract(ledger->stats[GLIA_LEDGER_RESERVED], i, ledger->classes[i].reserved - in_use);
    ledger->classes[i].reserved = in_use;
  }
}

void glia_ledger_reset_peaks(glia_ledger_t *ledger) {
  for (int measure = 0; measure < GLIA_LEDGER_MEASURES; measure++) {
    for (int pool = 0; pool < GLIA_LEDGER_POOLS; pool++) {
      ledger->stats[measure][pool].peak = ledger->stats[measure][pool].current;
    }
  }
}

void glia_ledger_reset_totals(glia_ledger_t *ledger) {
  for (int measure = 0; measure < GLIA_LEDGER_MEASURES; measure++) {
    for (int pool = 0; pool < GLIA_LEDGER_POOLS; pool++) {
      ledger->stats[measure][pool].allocated = ledger->stats[measure][pool].freed = 0;
    }
  }
  ledger->requests = ledger->frees = ledger->retries = ledger->failures = 0;
}
