// The RAM behind large blocks.
#include <string.h>

#include "memory/host.h"
#include "support/testing.h"

enum { BLOCK = 33 << 20, HUGE_PAGE = 2 << 20 };

// Fresh pages would hold zeros.
static void a_block_that_fits_no_kept_range_gets_their_pages(void **state) {
  (void)state;
  glia_trace_t trace = {0};
  glia_host_memory_t host = {.trace = &trace};
  char *blocks[3];
  for (int i = 0; i < 3; i++) {
    blocks[i] = glia_host_take(&host, BLOCK);
    memset(blocks[i], i == 1 ? 1 : 2, BLOCK);
  }
  glia_host_give(&host, blocks[0], BLOCK);
  glia_host_give(&host, blocks[2], BLOCK);
  char *large = glia_host_take(&host, 2L * BLOCK);
  for (int64_t at = 0; at < BLOCK; at += HUGE_PAGE) {
    assert_true(large[at] == 2 && blocks[1][at] == 1);
  }
  memset(large, 3, 2L * BLOCK);
  assert_int_equal(blocks[1][BLOCK - 1], 1);
  assert_in_range(trace.counters.host_bytes_kept, 3L * BLOCK, 3L * BLOCK + 2L * HUGE_PAGE);

  glia_host_give(&host, large, 2L * BLOCK);
  glia_host_give(&host, blocks[1], BLOCK);
  glia_host_trim(&host);
  assert_int_equal(trace.counters.host_bytes_kept, 0);
  glia_host_release(&host);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_block_that_fits_no_kept_range_gets_their_pages),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
