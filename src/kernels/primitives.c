// Assembles the table of primitives of an ISA when it is first asked for.
#include "kernels/primitives.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/isa.h"
#include "kernels/primitives_parts.h"

GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_arithmetic_part)
GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_math_part)
GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_random_part)
GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_cast_part)
GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_tile_part)
GLIA_ISA_DISPATCH(glia_primitives_part_t, glia_fold_part)

const glia_primitives_t *glia_primitives(void) {
  static glia_primitives_t tables[GLIA_ISA_COUNT];
  static atomic_bool ready[GLIA_ISA_COUNT];
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

  glia_isa_t isa = glia_isa();
  glia_primitives_t *table = &tables[isa];
  if (atomic_load_explicit(&ready[isa], memory_order_acquire)) return table;
  pthread_mutex_lock(&mutex);
  if (!atomic_load_explicit(&ready[isa], memory_order_relaxed)) {
    glia_arithmetic_part()->install(table);
    glia_math_part()->install(table);
    glia_random_part()->install(table);
    glia_cast_part()->install(table);
    glia_tile_part()->install(table);
    glia_fold_part()->install(table);
    atomic_store_explicit(&ready[isa], true, memory_order_release);
  }
  pthread_mutex_unlock(&mutex);
  return table;
}
