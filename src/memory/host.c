#include "memory/host.h"

#include <sys/mman.h>

#include "base/linux/headroom.h"
#include "base/linux/pages.h"
#include "base/text.h"

enum { HUGE_PAGE = 2 << 20, LARGE = 64 << 10, ASK_FIRST = 32 << 20 };

// Smaller blocks are mapped several at a time. Alone, one of 1 MiB and its padding would take up a
// whole huge page.
enum { BATCH_BYTES = 32 << 20 };

static void *address(int64_t start) {
  return (void *)(uintptr_t)start;  // NOLINT(performance-no-int-to-ptr): ranges hold integers
}

// Unmaps the whole huge pages of the kept ranges. The ragged ends stay. If there is a `fresh`
// mapping, it gets their RAM, which then need not be faulted in and cleared.
static void trim_into(glia_host_memory_t *host, glia_free_range_t fresh) {
  glia_ranges_t old = host->kept;
  host->kept = (glia_ranges_t){0};
  if (!GLIA_RESERVE(host->kept, 2 * old.count + 1)) {
    host->kept = old;
    return;
  }
  for (int64_t i = 0; i < old.count; i++) {
    int64_t start = old.items[i].start, end = start + old.items[i].size;
    int64_t low = glia_round_up(start, HUGE_PAGE), high = end / HUGE_PAGE * HUGE_PAGE;
    int64_t moved = low;
    // One at a time, since a range may span mappings.
    while (moved < high && fresh.size > 0 &&
           glia_pages_move(address(moved), address(fresh.start), HUGE_PAGE)) {
      moved += HUGE_PAGE;
      fresh = (glia_free_range_t){fresh.start + HUGE_PAGE, fresh.size - HUGE_PAGE};
      host->untouched -= HUGE_PAGE;
    }
    if (moved < high && munmap(address(moved), (size_t)(high - moved)) != 0) high = moved;
    if (low >= high) low = high = end;
    host->trace->counters.host_bytes_kept -= high - low;
    if (start < low) glia_ranges_give(&host->kept, start, low - start);
    if (high < end) glia_ranges_give(&host->kept, high, end - high);
  }
  glia_free(old.items);
}

void glia_host_trim(glia_host_memory_t *host) {
  trim_into(host, (glia_free_range_t){0});
}

// Linux maps more than it has, and later kills a process that touches too much. So ask first.
static bool has_room(glia_host_memory_t *host, int64_t bytes) {
  if (host->unasked + bytes < ASK_FIRST) return true;
  host->unasked = 0;
  return host->untouched + bytes <= glia_headroom();
}

static bool map_more(glia_host_memory_t *host, int64_t size, bool trims) {
  int64_t bytes = glia_round_up(size, HUGE_PAGE);
  if (!has_room(host, bytes) || !GLIA_RESERVE(host->kept, 1) || !glia_alloc_permitted())
    return false;
  char *raw = mmap(NULL, (size_t)bytes + HUGE_PAGE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw == MAP_FAILED) return false;
  int64_t start = glia_round_up((int64_t)(uintptr_t)raw, HUGE_PAGE);
  int64_t slack = start - (int64_t)(uintptr_t)raw;
  if (slack) munmap(raw, (size_t)slack);
  munmap(raw + slack + bytes, (size_t)(HUGE_PAGE - slack));
  glia_pages_advise_huge(raw + slack, bytes);
  host->untouched += bytes;
  host->unasked += bytes;
  host->trace->counters.host_bytes_kept += bytes;
  if (trims) trim_into(host, (glia_free_range_t){start, bytes});
  return glia_ranges_give(&host->kept, start, bytes);
}

static void *take_large(glia_host_memory_t *host, int64_t size) {
  int64_t start = glia_ranges_take(&host->kept, size);
  if (start >= 0) return address(start);
  // Nothing kept fits. Keep it all the same while the total stays near the most ever in use.
  int64_t needed = glia_max(host->peak_used, host->trace->counters.host_bytes_used + size);
  bool trims = host->trace->counters.host_bytes_kept + size > needed + needed / 16;
  if (!map_more(host, glia_round_up(BATCH_BYTES, size), trims)) {
    glia_host_trim(host);
    if (!map_more(host, size, false)) return NULL;
  }
  return address(glia_ranges_take(&host->kept, size));
}

static void change_use(glia_host_memory_t *host, int64_t bytes) {
  int64_t *used = &host->trace->counters.host_bytes_used;
  *used += bytes;
  host->peak_used = glia_max(host->peak_used, *used);
  glia_trace_notify(host->trace, GLIA_EVENT_HOST_MEMORY, used);
}

static void *take(glia_host_memory_t *host, int64_t bytes) {
  int64_t size = glia_padded_size(bytes);
  void *memory = size < LARGE ? glia_alloc_aligned((size_t)size) : take_large(host, size);
  if (!memory) return NULL;
  if (size < LARGE) host->trace->counters.host_bytes_kept += size;
  change_use(host, size);
  return memory;
}

void *glia_host_take(glia_host_memory_t *host, int64_t bytes) {
  void *memory = take(host, bytes);
  if (!memory && glia_host_spare_used(host) > 0) {
    host->reclaim(host->reclaim_context);
    memory = take(host, bytes);
  }
  if (!memory) {
    char wanted[32], used[32], left[32];
    glia_format_bytes(wanted, bytes);
    glia_format_bytes(used, host->trace->counters.host_bytes_used);
    glia_format_bytes(left, glia_max(0, glia_headroom() - host->untouched));
    glia_set_message(
        "the host is out of memory: Glia needs %s more, on top of the %s that it uses, and %s is "
        "available. Try a smaller batch or model, or activation checkpointing",
        wanted, used, left);
    return NULL;
  }
  int64_t needed = host->trace->counters.host_bytes_used - glia_host_spare_used(host);
  host->peak_needed = glia_max(host->peak_needed, needed);
  return memory;
}

void glia_host_give(glia_host_memory_t *host, void *memory, int64_t bytes) {
  if (!memory) return;
  int64_t size = glia_padded_size(bytes);
  change_use(host, -size);
  if (size < LARGE) {
    host->trace->counters.host_bytes_kept -= size;
    glia_free(memory);
  } else {
    // If even the note cannot be made, the range stays mapped and unused.
    glia_ranges_give(&host->kept, (int64_t)(uintptr_t)memory, size);
  }
}

void *glia_host_take_spare(glia_host_memory_t *host, int64_t bytes) {
  int64_t untouched = host->untouched;
  void *memory = take(host, bytes);
  host->untouched = untouched;
  if (memory) host->trace->counters.host_bytes_spare += glia_padded_size(bytes);
  return memory;
}

void glia_host_give_spare(glia_host_memory_t *host, void *memory, int64_t bytes) {
  if (memory) host->trace->counters.host_bytes_spare -= glia_padded_size(bytes);
  glia_host_give(host, memory, bytes);
}

void glia_host_settle(glia_host_memory_t *host) {
  host->untouched = 0;
}

void glia_host_release(glia_host_memory_t *host) {
  // With nothing in use, every kept range is whole huge pages.
  for (int64_t i = 0; i < host->kept.count; i++) {
    munmap(address(host->kept.items[i].start), (size_t)host->kept.items[i].size);
  }
  glia_free(host->kept.items);
}
