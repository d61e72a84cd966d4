// Sleeping until another thread or process changes a 32-bit word.
#ifndef GLIA_BASE_LINUX_FUTEX_H
#define GLIA_BASE_LINUX_FUTEX_H

#include <stdatomic.h>
#include <stdint.h>

// Between the threads of one process. A wait returns at once unless the word holds `old`, and may
// return for no reason, so its caller looks at the word again.
void glia_futex_wait(atomic_uint *word, unsigned old);
void glia_futex_wake_all(atomic_uint *word);

// The same between processes, for a word in memory that they share.
void glia_futex_wait_shared(atomic_uint *word, unsigned old, int64_t timeout_ns);
void glia_futex_wake_all_shared(atomic_uint *word);

#endif
