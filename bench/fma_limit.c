// Prints this machine's limit for float32 arithmetic on all threads.
#include "fma_limit.h"

int main(void) {
  printf("%.1f GFLOP/s\n", bench_fma_limit(bench_set_up()));
  return 0;
}
