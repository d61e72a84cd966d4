// Fails the first allocation of a training step, then the second, and so on. Each try has a new
// process: one that has run before keeps arrays, and would not make those allocations again.
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/private.h"
#include "api/process.h"
#include "base/alloc.h"
#include "support/public.h"
#include "support/testing.h"

enum { TOKENS = 24 };

// A child's exit status. A sanitizer that finds a leak or a wrong access makes it 1.
enum { REPORTED = 10, HARMLESS, NOT_REACHED, WRONG };

static int wrong(const char *what) {
  (void)fprintf(stderr, "%s (%s)\n", what, glia_last_error());
  return WRONG;
}

static bool holds_nothing(void) {
  (void)glia_synchronize();
  glia_memory_stats_t stats;
  return glia_device_memory_stats(0, &stats) == GLIA_OK &&
         glia_process.trace.counters.host_bytes_used == 0 &&
         stats.allocated_bytes[GLIA_POOL_ALL].current == 0;
}

static int try_failing(int64_t successes, bool compiled) {
  float loss, again;
  glia_alloc_fail_after(successes);
  glia_status_t status = test_train(TOKENS, compiled, &loss);
  bool was_reached = true;
  for (int64_t i = 0; i <= successes; i++) was_reached &= glia_alloc_permitted();
  glia_alloc_fail_after(-1);
  if (status != GLIA_OK && (status != GLIA_OUT_OF_MEMORY || !strstr(glia_last_error(), "memory"))) {
    return wrong("the error does not say that memory ran out");
  }
  if (!holds_nothing()) return wrong("memory is still held");
  if (test_train(TOKENS, compiled, &again) != GLIA_OK || !(again < logf(24) - 0.05F)) {
    return wrong("the step does not work afterwards");
  }
  if (!holds_nothing()) return wrong("memory is still held after the next step");
  if (status != GLIA_OK) return REPORTED;
  if (loss != again) return wrong("the loss is wrong, with no error");
  return was_reached ? HARMLESS : NOT_REACHED;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)type, (void)walk;
  return remove(path);
}

static int try_in_child(int64_t successes, bool compiled) {
  (void)fflush(NULL);
  pid_t child = fork();
  if (child == 0) exit(try_failing(successes, compiled));
  int status = 0;
  assert_true(child > 0 && waitpid(child, &status, 0) == child);
  int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : WRONG;
  if (outcome < REPORTED || outcome >= WRONG) fail_msg("at allocation %d", (int)successes);
  return outcome;
}

// Only the persistent cache and the pool of host memory can do without an allocation.
static void sweep(bool compiled, bool cached) {
#if defined(__SANITIZE_ADDRESS__) && !defined(GLIA_TEST_WIDTHS)
  // Each process's search for leaks is slow, so two of the sweeps are left to test-asan-widths.
  if (!compiled || cached) skip();
#endif
  char cache[] = "/tmp/glia-test-XXXXXX";
  assert_non_null(mkdtemp(cache));
  setenv("TORCH_NEURONX_NEFF_CACHE_DIR", cache, 1);
  if (cached) try_in_child(-1, compiled);
  int counts[WRONG] = {0};
  for (int64_t successes = 0; !counts[NOT_REACHED]; successes++) {
    counts[try_in_child(successes, compiled)]++;
    if (cached) continue;
    assert_int_equal(nftw(cache, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    assert_int_equal(mkdir(cache, 0700), 0);
  }
  assert_int_equal(nftw(cache, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
  print_message("%d failures were reported, and %d were harmless\n", counts[REPORTED],
                counts[HARMLESS]);
  assert_true(counts[REPORTED] > 100 && counts[HARMLESS] < counts[REPORTED] / 5);
}

static void each_failure_of_an_eager_step_is_survived(void **state) {
  (void)state;
  sweep(false, false);
}

static void each_failure_of_a_compiled_step_is_survived(void **state) {
  (void)state;
  sweep(true, false);
}

static void each_failure_of_a_cached_step_is_survived(void **state) {
  (void)state;
  sweep(true, true);
}

int main(void) {
  setenv("GLIA_THREADS", "1", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_failure_of_an_eager_step_is_survived),
      cmocka_unit_test(each_failure_of_a_compiled_step_is_survived),
      cmocka_unit_test(each_failure_of_a_cached_step_is_survived),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
