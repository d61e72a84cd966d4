// What every C test needs: cmocka, seeded numbers, and a way to repeat tests on each ISA.
#ifndef GLIA_TESTS_TESTING_H
#define GLIA_TESTS_TESTING_H

// clang-format off: cmocka.h needs these first
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/status.h"
#include "base/util.h"

#define assert_ok(call)                                    \
  do {                                                     \
    if ((call) != GLIA_OK) fail_msg("%s", glia_message()); \
  } while (0)

typedef struct test_rng {
  uint64_t state;
} test_rng_t;

uint64_t test_bits(test_rng_t *rng);
int64_t test_integer(test_rng_t *rng, int64_t low, int64_t high);  // both ends included
double test_real(test_rng_t *rng, double low, double high);

// Zeros that take memory only where they are touched, for munmap. Skips the test on a host that
// limits address space.
void *test_map_sparse(size_t bytes);

// Runs the tests once for each ISA that this machine can run. Returns the number of failures.
int test_on_every_isa(const struct CMUnitTest *tests, int count);

#endif
