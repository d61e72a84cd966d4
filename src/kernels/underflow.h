// Lets this thread's subnormal results become zero for a while. They slow some x86 CPUs a
// hundredfold; other architectures keep them.
#ifndef GLIA_KERNELS_UNDERFLOW_H
#define GLIA_KERNELS_UNDERFLOW_H

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// Returns the mode to restore.
static inline unsigned glia_underflow_flush(void) {
#ifdef __x86_64__
  unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
  return mode;
#else
  return 0;
#endif
}

static inline void glia_underflow_restore(unsigned mode) {
#ifdef __x86_64__
  _mm_setcsr(mode);
#else
  (void)mode;
#endif
}

#endif
