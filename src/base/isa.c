#include "base/isa.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/linux/machine.h"

#define NAME(isa, unused) #isa,
static const char *const names[] = {GLIA_ISAS(NAME, 0)};

static atomic_int chosen = -1;

const char *glia_isa_name(glia_isa_t isa) {
  return names[isa];
}

bool glia_isa_runs_here(glia_isa_t isa) {
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA also has F16C, which older compilers cannot ask about.
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == GLIA_ISA_avx2) return avx2;
  if (isa == GLIA_ISA_avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  }
#endif
  return isa < GLIA_ISA_COUNT;
}

glia_isa_t glia_isa(void) {
  int isa = atomic_load_explicit(&chosen, memory_order_relaxed);
  if (isa < 0) {
    isa = 0;
    while (!glia_isa_runs_here((glia_isa_t)isa)) isa++;
    atomic_store_explicit(&chosen, isa, memory_order_relaxed);
  }
  return (glia_isa_t)isa;
}

glia_status_t glia_isa_select(const char *name) {
  char valid[128] = "";
  for (int isa = 0; isa < GLIA_ISA_COUNT; isa++) {
    if (!glia_isa_runs_here((glia_isa_t)isa)) continue;
    if (strcmp(name, names[isa]) == 0) {
      atomic_store_explicit(&chosen, isa, memory_order_relaxed);
      return GLIA_OK;
    }
    size_t used = strlen(valid);
    (void)snprintf(valid + used, sizeof valid - used, "%s%s", used ? ", " : "", names[isa]);
  }
  return glia_fail(GLIA_INVALID, "GLIA_ISA is '%s'; the valid values on this CPU are %s", name,
                   valid);
}

bool glia_isa_has_bf16_matrix_unit(void) {
#if defined(__x86_64__)
  enum { AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24, TILE_STATE = 3 << 17 };
  unsigned a, b, c, d;
  if (!glia_isa_runs_here(GLIA_ISA_avx512) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !(d & AMX_BF16) || !(d & AMX_TILE)) {
    return false;
  }
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));  // does the system save the tiles?
  return (a & TILE_STATE) == TILE_STATE;
#else
  return glia_machine_has_arm_bf16();
#endif
}

// Intel's CPUs have AVX512-BF16 too, but nearly all of those also have the matrix unit.
bool glia_isa_multiplies_pairs(void) {
#ifdef GLIA_TEST_WIDTHS
  if (glia_isa() == GLIA_ISA_portable512) return true;
#endif
#if defined(__x86_64__)
  return glia_isa() == GLIA_ISA_avx512 && __builtin_cpu_is("amd") &&
         __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool glia_isa_multiplies_integer_pairs(void) {
#ifdef GLIA_TEST_WIDTHS
  if (glia_isa() == GLIA_ISA_portable256 || glia_isa() == GLIA_ISA_portable512) return true;
#endif
#if defined(__x86_64__)
  return glia_isa() == GLIA_ISA_avx2 ||
         (glia_isa() == GLIA_ISA_avx512 && __builtin_cpu_supports("avx512vnni"));
#else
  return false;
#endif
}
