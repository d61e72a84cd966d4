#include "support/testing.h"

#include <sys/mman.h>

#include "base/isa.h"

uint64_t test_bits(test_rng_t *rng) {  // SplitMix64
  uint64_t z = rng->state += 0x9e3779b97f4a7c15U;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

int64_t test_integer(test_rng_t *rng, int64_t low, int64_t high) {
  return low + (int64_t)(test_bits(rng) % (uint64_t)(high - low + 1));
}

double test_real(test_rng_t *rng, double low, double high) {
  return low + (high - low) * (double)(test_bits(rng) >> 11) * 0x1p-53;
}

void *test_map_sparse(size_t bytes) {
  void *memory =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) skip();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

int test_on_every_isa(const struct CMUnitTest *tests, int count) {
  int failures = 0;
  for (int isa = 0; isa < GLIA_ISA_COUNT; isa++) {
    const char *name = glia_isa_name((glia_isa_t)isa);
    if (glia_isa_select(name) != GLIA_OK) continue;
    print_message("ISA %s\n", name);
    failures += _cmocka_run_group_tests(name, tests, (size_t)count, NULL, NULL);
  }
  return failures;
}
