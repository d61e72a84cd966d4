#include "runtime/host_memory.h"

#include <sys/mman.h>

#include "base/linux/headroom.h"
#include "base/linux/pages.h"
#include "base/ranges.h"
#include "base/text.h"
#include "runtime/counters.h"
#include "runtime/publisher.h"

enum { HUGE_PAGE = 2 << 20, LARGE = 64 << 10, ASK_FIRST = 32 << 20 };

// Smaller blocks are mapped several at a time. Alone, one of 1 MiB and its padding would take up a
// whole huge page.
enum { BATCH_BYTES = 32 << 20 };

static glia_ranges_t kept;  // addresses
static int64_t peak_used;
static int64_t untouched;  // mapped since the last glia_host_settle
static int64_t unasked;    // mapped since the system was last asked for its headroom

static void *address(int64_t start) {
  return (void *)(uintptr_t)start;  // NOLINT(performance-no-int-to-ptr): ranges hold integers
}

// Unmaps the whole huge pages of the kept ranges. The ragged ends stay.
void glia_host_trim(void) {
  glia_ranges_t old = kept;
  kept = (glia_ranges_t){0};
  if (!GLIA_RESERVE(kept, 2 * old.count)) {
    kept = old;
    return;
  }
  for (int64_t i = 0; i < old.count; i++) {
    int64_t start = old.items[i].start, end = start + old.items[i].size;
    int64_t low = glia_round_up(start, HUGE_PAGE), high = end / HUGE_PAGE * HUGE_PAGE;
    if (low >= high || munmap(address(low), (size_t)(high - low)) != 0) low = high = end;
    glia_counters.host_bytes_kept -= high - low;
    if (start < low) glia_ranges_give(&kept, start, low - start);
    if (high < end) glia_ranges_give(&kept, high, end - high);
  }
  glia_free(old.items);
}

// Linux maps more than it has, and later kills a process that touches too much. So ask first.
static bool has_room(int64_t bytes) {
  if (unasked + bytes < ASK_FIRST) return true;
  unasked = 0;
  return untouched + bytes <= glia_headroom();
}

static bool map_more(int64_t size) {
  int64_t bytes = glia_round_up(size, HUGE_PAGE);
  if (!has_room(bytes) || !GLIA_RESERVE(kept, 1) || !glia_alloc_permitted()) return false;
  char *raw = mmap(NULL, (size_t)bytes + HUGE_PAGE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) return false;
  int64_t start = glia_round_up((int64_t)(uintptr_t)raw, HUGE_PAGE);
  int64_t slack = start - (int64_t)(uintptr_t)raw;
  if (slack) munmap(raw, (size_t)slack);
  munmap(raw + slack + bytes, (size_t)(HUGE_PAGE - slack));
  glia_pages_advise_huge(raw + slack, bytes);
  untouched += bytes;
  unasked += bytes;
  glia_counters.host_bytes_kept += bytes;
  return glia_ranges_give(&kept, start, bytes);
}

static void *take_large(int64_t size) {
  int64_t start = glia_ranges_take(&kept, size);
  if (start >= 0) return address(start);
  // Nothing kept fits. Keep it all the same while the total stays near the most ever in use.
  int64_t needed = glia_max(peak_used, glia_counters.host_bytes_used + size);
  if (glia_counters.host_bytes_kept + size > needed + needed / 16) glia_host_trim();
  if (!map_more(glia_round_up(BATCH_BYTES, size))) {
    glia_host_trim();
    if (!map_more(size)) return NULL;
  }
  return address(glia_ranges_take(&kept, size));
}

void *glia_host_take(int64_t bytes) {
  int64_t size = glia_padded_size(bytes);
  void *memory = size < LARGE ? glia_alloc_aligned((size_t)size) : take_large(size);
  if (!memory) {
    char wanted[32], used[32], left[32];
    glia_format_bytes(wanted, bytes);
    glia_format_bytes(used, glia_counters.host_bytes_used);
    glia_format_bytes(left, glia_max(0, glia_headroom() - untouched));
    glia_set_message(
        "the host is out of memory: Glia needs %s more, on top of the %s that it uses, and %s is "
        "available. Try a smaller batch or model, or activation checkpointing",
        wanted, used, left);
    return NULL;
  }
  if (size < LARGE) glia_counters.host_bytes_kept += size;
  glia_counters.host_bytes_used += size;
  glia_publisher_host_memory(glia_counters.host_bytes_used);
  peak_used = glia_max(peak_used, glia_counters.host_bytes_used);
  return memory;
}

void glia_host_give(void *memory, int64_t bytes) {
  if (!memory) return;
  int64_t size = glia_padded_size(bytes);
  glia_counters.host_bytes_used -= size;
  glia_publisher_host_memory(glia_counters.host_bytes_used);
  if (size < LARGE) {
    glia_counters.host_bytes_kept -= size;
    glia_free(memory);
  } else {
    // If even the note cannot be made, the range stays mapped and unused.
    glia_ranges_give(&kept, (int64_t)(uintptr_t)memory, size);
  }
}

void glia_host_settle(void) {
  untouched = 0;
}
